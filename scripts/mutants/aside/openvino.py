"""Regressions of OpenVINO that are kept aside."""
