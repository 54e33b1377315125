"""Reads each format's graph for `kconform inspect`. Only `keras` here needs TensorFlow."""
