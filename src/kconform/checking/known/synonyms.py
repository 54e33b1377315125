"""Other names of an operator, so that one entry serves both Keras generations."""

from __future__ import annotations

from functools import cache

#: Where the last word of a `tf.*` function is not what `keras.ops` calls it.
_KERAS_NAMES = {
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{f"is_{name}": f"is{name}" for name in ("nan", "inf", "finite")},
    "clip_by_value": "clip",
    "concat": "concatenate",
    "diag_part": "diagonal",
    "floor_div": "floor_divide",
    "floordiv": "floor_divide",
    "floormod": "mod",
    "gather": "take",
    "l2_normalize": "normalize",
    "pow": "power",
    "reverse": "flip",
    "tensor_scatter_nd_update": "scatter_update",
    "truediv": "divide",
    "variance": "var",
}
#: Keras 3 builds these differently, so they have faults of their own.
_DISTINCT = ("tf.scan", "tf.while_loop", "tf.TensorArray")


@cache
def synonyms(op: str) -> tuple[str, ...]:
    """Return the operator's name, its `ops` name if it is a `tf` function, and its activation's."""
    names = [op]
    if op.startswith("tf.") and op not in _DISTINCT:
        word = op.rpartition(".")[2].removeprefix("reduce_")
        module = "ops.image" if op.startswith("tf.image.") else "ops"
        names.append(f"{module}.{_KERAS_NAMES.get(word, word)}")
    # In a built model, most activations cannot be told from the ops of the same names.
    return (*names, names[-1].replace("ops.", "activations."))
