"""Compares what a route gave with the reference. It needs no library but NumPy."""
