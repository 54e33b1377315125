"""Refreshes the pins in requirements/. `tox -e pins [-- STACK...]` runs it."""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

from scripts.environments import environments

ROOT = Path(__file__).resolve().parents[1]
FOLDER = Path("requirements")
#: `keras2` shares the pins of `latest`, `nightly` has none, and the back ends' few are edited.
_NOT_COMPILED = ("keras2", "nightly", "jax", "torch", "litert-torch")
#: Each pinned stack's Python.
PYTHONS = {
    name: each.python for name, each in environments().items() if name not in _NOT_COMPILED
} | {"hub": "3.11"}
#: What a stack's .in file chooses for itself.
TOOLCHAINS = {"ai-edge-litert", "coremltools", "keras", "onnxruntime", "tensorflow", "tf2onnx"}
TOOLCHAINS |= {"flatbuffers", "onnx"}
OWN = FOLDER / "kconform.in"


def own_requirements() -> str:
    """Return what kconform needs beside the toolchains.

    Its upper bounds are left out. They are for the current TensorFlow, and a stack has its own.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    own = [line for line in project["dependencies"] if Requirement(line).name not in TOOLCHAINS]
    lines = [re.sub(r",<[\d.]+", "", line) for line in own]
    return "\n".join(["# Written by scripts/pins.py, from pyproject.toml.", *lines, ""])


def compile_command(stack: str) -> list[str]:
    if stack == "latest":
        # `./run` installs these apart, and only if asked.
        extras = ["--all-extras", *(f"--no-extra={name}" for name in ("micro", "jax", "torch"))]
        sources = ["pyproject.toml", *extras, "--universal", "--fork-strategy=fewest"]
    else:
        # tensorflow-cpu and tensorflow-federated have wheels for few other platforms.
        sources = [f"{FOLDER}/{stack}.in", str(OWN), "--python-platform=x86_64-manylinux_2_35"]
    if (ROOT / (overrides := FOLDER / f"{stack}.overrides.in")).exists():
        sources.append(f"--overrides={overrides}")
    output = ["--quiet", "--no-header", "--no-annotate", f"--output-file={FOLDER}/{stack}.txt"]
    return ["uv", "pip", "compile", *sources, f"--python-version={PYTHONS[stack]}", *output]


def main() -> None:
    parser = argparse.ArgumentParser(description="Refresh the pins in requirements/.")
    parser.add_argument("stacks", nargs="*", metavar="STACK", help="default: all")
    parser.add_argument("--keep", action="store_true", help="change only the pins that must")
    options = parser.parse_args()
    if unknown := [stack for stack in options.stacks if stack not in PYTHONS]:
        parser.error(f"{unknown[0]} has no pins of its own; choose from {', '.join(PYTHONS)}")
    (ROOT / OWN).write_text(own_requirements())
    for stack in options.stacks or PYTHONS:
        print(f"{FOLDER}/{stack}.txt", flush=True)
        command = compile_command(stack)
        if not options.keep:
            command.append("--upgrade")
        if subprocess.run(command, cwd=ROOT).returncode:
            sys.exit(f"uv could not resolve {stack}, so its pins are as they were")


if __name__ == "__main__":
    main()
