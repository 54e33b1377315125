"""Known issues: faults of the toolchains, kept as data."""
