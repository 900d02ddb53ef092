"""Runs a user's function of one replicate as a simulation."""
