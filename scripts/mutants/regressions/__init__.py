"""The mutants that anyone may read, one file for each route."""
