"""Reads and edits what each converter made. Only a worker imports the modules for a format."""
