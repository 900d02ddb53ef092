"""From a study file, or keywords, to a checked plan of cells."""
