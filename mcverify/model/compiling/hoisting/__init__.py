"""Moves the work that depends only on a cell's parameters out of its replicates."""
