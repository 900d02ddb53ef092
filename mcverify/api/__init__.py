"""The Python calls, with a file for each verb."""
