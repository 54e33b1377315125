"""Tells known findings from new ones, without any I/O. `diagnose.py` is the place to start."""
