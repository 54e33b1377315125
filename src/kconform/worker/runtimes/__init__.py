"""Load an artifact on a device and run it. Only `tensorflow` here imports TensorFlow.

Each module has `artifact`, and `absence`, which says why a device cannot be used.
"""
