"""Gram matrices, regression samples and fits."""
