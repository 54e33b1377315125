"""What runs in a worker process: building the model, the reference, and one check.

It imports TensorFlow and Keras, but no converter and no runtime. It needs nothing but Python 3.10,
NumPy 1.23 and the toolchain under test.
"""
