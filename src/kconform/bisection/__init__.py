"""Finds the release that brought a fault in, or that mended it."""
