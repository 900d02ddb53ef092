"""Computes the replicates that a study lacks."""
