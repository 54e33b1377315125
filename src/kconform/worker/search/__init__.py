"""Searches the domain of a model for an input on which an artifact is wrong."""
