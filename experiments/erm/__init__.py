"""Empirical risk minimisation."""
