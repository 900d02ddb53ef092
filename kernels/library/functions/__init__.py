"""Our versions of the functions of arrays: each checks and shapes its arguments, and calls the native loops."""
