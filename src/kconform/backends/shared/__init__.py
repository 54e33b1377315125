"""The drivers and helpers that JAX and torch share. They use only Keras itself."""
