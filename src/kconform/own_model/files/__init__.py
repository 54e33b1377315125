"""Identifies the files that a user gives by their content, and refuses bad ones with a reason."""
