"""A NumPy evaluator for saved Core ML programs, written from the MIL operator documentation.

It tests the converter, not Apple's runtime.
"""
