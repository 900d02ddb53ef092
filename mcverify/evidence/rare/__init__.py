"""What the runs of rare mode say about a far tail."""
