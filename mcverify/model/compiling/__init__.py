"""Turns a user's NumPy function into machine code."""
