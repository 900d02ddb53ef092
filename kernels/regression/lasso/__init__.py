"""The lasso's solvers."""
