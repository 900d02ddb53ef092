"""Methods that are compared on the same simulated data."""
