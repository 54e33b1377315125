"""A long nightly run whose workers are killed at random. docs/nightly.md describes it."""
