"""Small tools that know nothing of statistics: formatting, limits, files and spans."""
