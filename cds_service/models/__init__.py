"""Model files and their scoring."""
