"""The policies for a whole range of settings: searching it, and tiling it."""
