"""The options of a route, such as the ONNX opset."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

#: Pairs of name and value, sorted by name. They must be hashable, since cache keys include them.
Options = tuple[tuple[str, Any], ...]
#: The option of the routes that quantize, and its values.
QUANTIZE = "quantize"
MODES = ("fp16", "dynamic", "int8", "16x8")
#: The modes that fix the ranges of the activations from samples.
CALIBRATED = ("int8", "16x8")
#: The modes that need the user's rows, since their loss of accuracy depends on the inputs.
IN_INTEGERS = ("dynamic", *CALIBRATED)
#: Options of a quantized export: whether no tensor may be a float, the layers to leave in floats,
#: and whether it is a trial in the search for those layers. A trial calibrates on half of its rows.
INTEGER_ONLY, IN_FLOATS, TRIAL = "integer_only", "in_floats", "trial"


@dataclass(frozen=True)
class RouteOption:
    """A flag of the command line, which a toolchain's drivers find in `Job.options`."""

    name: str
    parse: Callable[[str], Any]
    metavar: str
    help: str


def frozen(value: Any) -> Any:
    """Return a JSON value in hashable form: lists become tuples, and dicts sorted pairs."""
    if isinstance(value, Mapping):
        value = sorted(value.items())
    return tuple(map(frozen, value)) if isinstance(value, (list, tuple)) else value


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, got {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")
