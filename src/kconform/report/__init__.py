"""Writes, reads and merges report folders, and words results for the terminal and the page."""
