"""A user's own model: opening its files, `check` and `inspect`."""
