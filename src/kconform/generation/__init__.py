"""Draws models as graphs, and writes those as cases. kconform.strategies is its public face."""
