"""Runs a bundle on another machine. It needs only NumPy and the runtimes that are there.

This folder is copied into each bundle, with the judge and the toolchains' loaders as they are.
"""
