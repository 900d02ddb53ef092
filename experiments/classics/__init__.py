"""The classic inequalities, each written as a user would write it."""
