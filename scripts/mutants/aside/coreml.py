"""Regressions of coremltools that are kept aside."""
