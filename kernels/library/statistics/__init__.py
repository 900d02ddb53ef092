"""Our versions of scipy.special, and of the laws, summaries and tests of scipy.stats."""
