"""Starts, supervises and ends the workers, and talks to them."""
