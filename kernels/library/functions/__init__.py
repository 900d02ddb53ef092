"""Our version of each NumPy and SciPy function: it checks and shapes its arguments, and calls the native loops."""
