"""Finds a Vulkan driver that runs shaders on the CPU, and points the workers at it."""

from __future__ import annotations

import ctypes.util
import os
import sys
from pathlib import Path

from kconform.core.errors import InputError
from kconform.core.stack import VulkanDriver

#: The variables from which Vulkan's loader takes its drivers' manifests. The second is the older
#: name.
VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES")
#: onnxruntime offers its WebGPU provider without a GPU only if this is 1.
ALLOWED = "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"
#: The name of each driver, keyed by a part of its manifest's file name.
_NAMES = {"swiftshader": "SwiftShader", "lvp_icd": "lavapipe"}
#: SwiftShader goes first, since Dawn refuses the lavapipe of older distributions.
_PLACES = (
    "usr/lib*/chromium*/vk_swiftshader_icd.json",
    "opt/google/chrome*/vk_swiftshader_icd.json",
    "usr/share/vulkan/icd.d/lvp_icd*.json",
)
_INSTALL = "on Debian: apt-get install chromium libvulkan1"


def find_driver(root: Path = Path("/")) -> VulkanDriver:
    """Return the software driver that the loader's variables name, or else an installed one."""
    if sys.platform != "linux":
        raise InputError("--software-gpu needs Linux; elsewhere the runtimes do not use Vulkan")
    listed = (each for name in VARIABLES for each in os.environ.get(name, "").split(os.pathsep))
    named = [Path(each) for each in listed if _name(Path(each))]
    if named and not named[0].is_file():
        raise InputError(f"{' or '.join(VARIABLES)} names {named[0]}, which is no file")
    found = [*named, *(path for place in _PLACES for path in sorted(root.glob(place)))]
    if not found:
        raise InputError(
            f"--software-gpu finds no software Vulkan driver. Chromium has one; {_INSTALL}. "
            f"Or install conda-forge's mesa-lavapipe, and set {VARIABLES[0]} to its lvp_icd*.json"
        )
    if ctypes.util.find_library("vulkan") is None:
        raise InputError(f"--software-gpu needs Vulkan's loader, libvulkan.so.1; {_INSTALL}")
    return VulkanDriver(_name(found[0]), str(found[0].absolute()))


def _name(manifest: Path) -> str:
    return next((name for mark, name in _NAMES.items() if mark in manifest.name), "")


def environment_for(driver: VulkanDriver | None) -> dict[str, str]:
    """Return the variables that show a worker only this driver, or with None no software driver."""
    if driver:
        return dict.fromkeys(VARIABLES, driver.manifest) | {ALLOWED: "1"}
    hidden = [os.environ.get("VK_LOADER_DRIVERS_DISABLE"), *(f"*{mark}*" for mark in _NAMES)]
    return {"VK_LOADER_DRIVERS_DISABLE": ",".join(filter(None, hidden)), ALLOWED: "0"}
