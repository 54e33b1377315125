"""Plans a nightly run of the suite on any CI, runs its jobs, and decides whether it is red."""
