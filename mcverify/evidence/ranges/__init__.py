"""Evidence about a whole range of settings: which is the worst, and what holds between those that were tried."""
