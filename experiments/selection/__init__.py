"""Intervals after picking the largest of several normal means."""
