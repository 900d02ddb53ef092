"""Results as text, for a terminal or a notebook."""
