"""Writes a built model and its inputs as Python source, for reproductions."""
