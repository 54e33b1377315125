"""A night of the suite on any CI: its plan, its jobs, and whether it is red."""
