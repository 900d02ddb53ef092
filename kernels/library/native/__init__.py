"""The library's heavy loops. Each is compiled once, cached on disk, and called by its symbol."""
