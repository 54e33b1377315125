"""The options that `pytest` and `kconform check` share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kconform.devices import ALL, NAMES
from kconform.routes import ROUTES

DEFAULT_TIMEOUT = 120.0
DEFAULT_REPORT_DIR = Path("reports", "latest")


def add_shared_options(add: Callable[..., Any], default_routes: str) -> None:
    add(
        "--route",
        action="append",
        default=[],
        metavar="ROUTE",
        help=f"repeatable; default: {default_routes}. One of {', '.join(ROUTES)}",
    )
    add(
        "--device",
        action="append",
        default=[],
        metavar="DEVICE",
        help=f"repeatable; default: those present. One of {', '.join(NAMES)}, or {ALL}",
    )
    add(
        "--export-device",
        choices=["cpu", "gpu"],
        default="cpu",
        help="whether TensorFlow sees its GPUs while it exports (default: cpu)",
    )
    add(
        "--allow-listening",
        action="store_true",
        help="run the tff routes even without a private network; their port is then open to all",
    )
    add("--no-repro", action="store_true", help="do not shrink, blame or reproduce findings")
    add("--opset", type=count, metavar="N", help="the ONNX opset (default: tf2onnx's own)")
    add_python_option(add)
    add(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"kill a route that takes longer on one model (default: {DEFAULT_TIMEOUT:g})",
    )
    add(
        "--known",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="a TOML file with more known issues; repeatable",
    )
    add(
        "--report-dir",
        type=Path,
        default=DEFAULT_REPORT_DIR,
        metavar="DIR",
        help=f"where the results go (default: {DEFAULT_REPORT_DIR})",
    )


def add_python_option(add: Callable[..., Any]) -> None:
    add("--python", metavar="PATH", help="run the workers with this interpreter")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, got {text!r}")
