"""Reads the tables that users bring."""
