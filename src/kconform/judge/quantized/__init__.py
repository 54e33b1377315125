"""Judges a quantized artifact. docs/quantization.md gives the method."""
