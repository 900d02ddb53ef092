"""Random streams, and the laws that are drawn from them."""
