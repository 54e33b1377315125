"""The options that `pytest` and `kconform check` share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kconform.checking.devices import ALL
from kconform.core.options import seconds
from kconform.core.route import Conditions
from kconform.routes import short_names
from kconform.toolchains import DEVICE_NAMES, OPTIONS

DEFAULT_REPORT_DIR = Path("reports", "latest")


def add_shared_options(add: Callable[..., Any], default_routes: str) -> None:
    add(
        "--route",
        action="append",
        default=[],
        metavar="ROUTE",
        help=f"repeatable; default: {default_routes}. One of {', '.join(short_names())}",
    )
    add(
        "--device",
        action="append",
        default=[],
        metavar="DEVICE",
        help=f"repeatable; default: those present. One of {', '.join(DEVICE_NAMES)}, or {ALL}",
    )
    add(
        "--allow-listening",
        action="store_true",
        help="run the tff routes even without a private network; their port is then open to all",
    )
    add_software_gpu_option(add)
    add("--no-repro", action="store_true", help="do not shrink, blame or reproduce findings")
    add_conversion_options(add)
    add(
        "--report-dir",
        type=Path,
        default=DEFAULT_REPORT_DIR,
        metavar="DIR",
        help=f"where the results go (default: {DEFAULT_REPORT_DIR})",
    )


def add_conversion_options(add: Callable[..., Any]) -> None:
    """Add the options that `kconform export` takes too."""
    add(
        "--export-device",
        choices=["cpu", "gpu"],
        default="cpu",
        help="whether TensorFlow sees its GPUs while it exports (default: cpu)",
    )
    for option in OPTIONS:
        flag = "--" + option.name.replace("_", "-")
        add(flag, type=option.parse, metavar=option.metavar, help=option.help)
    add_python_option(add)
    add_timeout_option(add, "kill a route that takes longer on one batch")
    add_known_option(add)
    add(
        "--bundle",
        type=Path,
        metavar="DIR",
        help="also write the files there, with a verify.py that judges them on another machine",
    )


def add_timeout_option(add: Callable[..., Any], meaning: str) -> None:
    add(
        "--timeout",
        type=seconds,
        default=Conditions.timeout,
        metavar="SECONDS",
        help=f"{meaning} (default: {Conditions.timeout:g})",
    )


def add_known_option(add: Callable[..., Any]) -> None:
    add(
        "--known",
        action="append",
        type=Path,
        default=[],
        metavar="FILE",
        help="a TOML file with more known issues; repeatable",
    )


def add_software_gpu_option(add: Callable[..., Any]) -> None:
    add(
        "--software-gpu",
        action="store_true",
        help="run litert/gpu and onnx/webgpu on a software Vulkan driver",
    )


def add_python_option(add: Callable[..., Any]) -> None:
    add("--python", metavar="PATH", help="run the workers with this interpreter")


def conditions_from(given: argparse.Namespace) -> Conditions:
    return Conditions(given.timeout, given.export_device, given.allow_listening)


def route_options_from(given: argparse.Namespace) -> dict[str, Any]:
    return {option.name: getattr(given, option.name) for option in OPTIONS}
