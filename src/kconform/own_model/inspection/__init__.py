"""What is inside a model file: its graph, linked, folded into layers and laid out as a table."""
