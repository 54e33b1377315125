"""What Keras computes for a model, and how far rounding can move that."""
