"""The environment that the workers run in, and the versions that it holds."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kconform.core.errors import InputError

#: Each package, with the distributions that can provide it.
PACKAGES = {
    "tensorflow": ("tensorflow", "tensorflow-cpu", "tf-nightly", "tf-nightly-cpu"),
    "keras": ("keras", "keras-nightly"),
    "tf-keras": ("tf-keras", "tf-keras-nightly"),
    "numpy": ("numpy",),
    "ai-edge-litert": ("ai-edge-litert", "ai-edge-litert-nightly"),
    "tf2onnx": ("tf2onnx",),
    "onnx": ("onnx",),
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml"),
    "onnxruntime-ep-openvino": ("onnxruntime-ep-openvino",),
    "onnxruntime-ep-webgpu": ("onnxruntime-ep-webgpu",),
    "coremltools": ("coremltools",),
    "openvino": ("openvino",),
    "tensorflow-federated": ("tensorflow-federated",),
}

_PROBE = """
import glob, json, platform, sys
from importlib import metadata
versions = {"python": platform.python_version()}
for package, distributions in json.loads(sys.argv[1]).items():
    for distribution in distributions:
        try:
            versions.setdefault(package, metadata.version(distribution))
        except metadata.PackageNotFoundError:
            pass
drivers = {
    "nvidia": ("/dev/nvidiactl", "/dev/dxg"),
    "render": ("/dev/dri/render*", "/dev/kfd", "/dev/dxg", "/dev/mali*"),
    "accel": ("/dev/accel/*", "/dev/fastrpc*"),
}
features = [name for name, paths in drivers.items() if any(map(glob.glob, paths))]
print(json.dumps([versions, [sys.platform, *features]]))
"""


@dataclass(frozen=True)
class Stack:
    python: str
    versions: Mapping[str, str]
    #: The platform, and the kinds of accelerator that have a driver.
    features: frozenset[str] = frozenset()

    @property
    def bundles_keras_2(self) -> bool:
        """Up to TensorFlow 2.15, `keras` is itself Keras 2."""
        return self.versions.get("keras", "").startswith("2.")

    @property
    def default_keras(self) -> int:
        """The generation that `tf.keras` is."""
        legacy = os.environ.get("TF_USE_LEGACY_KERAS") in ("1", "true", "True")
        return 2 if self.bundles_keras_2 or legacy else 3

    def versions_for(self, generation: int) -> Mapping[str, str]:
        return versions_for(self.versions, generation)

    def has_keras(self, generation: int) -> bool:
        if self.bundles_keras_2:
            return generation == 2
        return ("tf-keras" if generation == 2 else "keras") in self.versions


def versions_for(versions: Mapping[str, str], generation: int) -> Mapping[str, str]:
    """The versions, with `keras` for the Keras that builds this generation's models."""
    if (
        generation == 2
        and "tf-keras" in versions
        and not versions.get("keras", "").startswith("2.")
    ):
        return {**versions, "keras": versions["tf-keras"]}
    return versions


def probe(python: str | None = None) -> Stack:
    """Ask an interpreter for its versions, without importing any of the packages."""
    found = shutil.which(os.fspath(Path(python).expanduser())) if python else sys.executable
    if found is None:
        raise InputError(f"--python {python}: no such program; give an environment's bin/python")
    # Not resolved: a virtual environment's python is a link, and its place is what counts.
    executable = str(Path(found).absolute())
    try:
        reply = subprocess.run(
            [executable, "-c", _PROBE, json.dumps(PACKAGES)],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            check=True,
            timeout=60,
        )
        versions, features = json.loads(reply.stdout.splitlines()[-1])
        release = tuple(int(part) for part in versions["python"].split(".")[:2])
    except (OSError, subprocess.SubprocessError, ValueError, TypeError, LookupError):
        release = ()
    if release < (3, 10):
        raise InputError(f"{executable} is not a working Python 3.10 or later")
    if "tensorflow" not in versions:
        raise InputError(f"{executable} has no TensorFlow; install it there, or change --python")
    return Stack(executable, versions, frozenset(features))
