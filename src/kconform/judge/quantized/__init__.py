"""Judges a quantized artifact. docs/quantization-reference.md gives the method."""
