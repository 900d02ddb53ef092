"""The methods of NumPy's Generator, written once, and the two ways to run them: in Python, and compiled."""
