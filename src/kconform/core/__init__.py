"""The records that every part shares. This package imports nothing else of kconform."""

__version__ = "1.0.0"
