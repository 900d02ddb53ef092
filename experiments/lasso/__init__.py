"""The lasso on a fixed design."""
