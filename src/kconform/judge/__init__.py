"""Compares what a route gave with the reference. Needs NumPy alone."""
