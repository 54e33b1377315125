"""A model as the TensorFlow ops that a converter sees: finding ops, and changing them."""
