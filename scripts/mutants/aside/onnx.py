"""Regressions of tf2onnx that are kept aside."""
