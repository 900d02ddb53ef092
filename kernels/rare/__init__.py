"""Steers a function towards rare events: its draws come from latent normals, which Markov chains move."""
