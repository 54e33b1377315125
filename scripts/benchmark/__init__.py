"""Speed and memory, side by side with the alternatives. docs/performance.md has the method."""

#: Tells suite.py which models to draw.
VARIABLE = "KCONFORM_BENCHMARK_MODELS"
