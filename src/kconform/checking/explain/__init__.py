"""Turns a finding into a bug report: a small model, the part at fault, and a verified script."""
