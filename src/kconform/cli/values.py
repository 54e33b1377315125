"""Reads the values of options: lists, limits, shares, ranges and shapes."""

from __future__ import annotations

import argparse
import contextlib
import math
import re


def words(text: str) -> list[str]:
    return [word for word in re.split(r"[,\s]+", text) if word]


def limit(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number of 0 or more, got {text!r}")


def share(text: str) -> float:
    with contextlib.suppress(ValueError):
        number = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= number <= 1:
            return number
    raise argparse.ArgumentTypeError(f"expected a share such as 0.95 or 95%, got {text!r}")


def value_range(text: str) -> tuple[str, float, float]:
    name, _, ends = text.rpartition("=")
    with contextlib.suppress(ValueError):
        # A float would lose the last digits of a large id.
        low, high = (
            int(n) if re.fullmatch(r" *[+-]?\d+ *", n) else float(n) for n in ends.split(":")
        )
        if -math.inf < low <= high < math.inf:
            return name, low, high
    raise argparse.ArgumentTypeError(
        f"expected two finite numbers, the lesser first, such as image=0:255; got {text!r}"
    )


def shape(text: str) -> tuple[str, tuple[int | None, ...]]:
    name, _, sizes = text.rpartition("=")
    parts = words(sizes.strip("()[] ").lower().replace("x", ","))
    dynamic = ("?", "none", "-1")
    if not parts or not all(word in dynamic or (word.isdecimal() and int(word)) for word in parts):
        raise argparse.ArgumentTypeError(f"expected sizes such as image=1,224,224,3, got {text!r}")
    return name, tuple(None if word in dynamic else int(word) for word in parts)
