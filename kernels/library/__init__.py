"""The NumPy and SciPy that a user's compiled function may call. `catalogue` finds our version of each."""
