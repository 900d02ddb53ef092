"""The simulation of each built-in experiment."""
