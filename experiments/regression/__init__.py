"""Regression on rows that are drawn again in each replicate."""
