"""The records that every part shares. This package imports nothing else of kconform."""
