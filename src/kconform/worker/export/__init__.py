"""The part of `kconform export` that is the same for every format."""
