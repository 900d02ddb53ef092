"""From saved results to a page, figures and tables."""
