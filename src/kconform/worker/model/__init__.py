"""Builds the Keras model of a case, finds its inputs, and describes or changes it."""
