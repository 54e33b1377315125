"""Regressions of LiteRT's converter that are kept aside. Origins are TensorFlow's."""
