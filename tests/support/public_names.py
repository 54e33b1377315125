"""Runs in a worker."""

import keras


def public_names():
    """Every layer, activation and op that Keras exports."""
    layers = [n for n, c in vars(keras.layers).items() if isinstance(c, type) and c.__name__ == n]
    modules = {"activations": keras.activations, "ops": keras.ops, "ops.image": keras.ops.image}
    functions = [
        f"{prefix}.{name}"
        for prefix, module in modules.items()
        for name, item in vars(module).items()
        if callable(item) and name not in ("get", "serialize", "deserialize")
    ]
    return sorted([f"layers.{name}" for name in layers] + functions)
