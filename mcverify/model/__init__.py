"""What a user writes: an experiment, its parameters and its claims."""
