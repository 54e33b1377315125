"""The toolchains, one folder each.

A folder's __init__.py describes its toolchain without importing that toolchain's packages.
"""

from __future__ import annotations

import importlib

from kconform.core.toolchain import Toolchain

_FOLDERS = ("tensorflow", "keras", "litert", "onnx", "coreml", "openvino", "torch", "tff")

TOOLCHAINS: dict[str, Toolchain] = {
    each.name: each
    for each in (importlib.import_module(f"{__name__}.{name}").TOOLCHAIN for name in _FOLDERS)
}
OPTIONS = [option for each in TOOLCHAINS.values() for option in each.options]
DEVICE_NAMES = tuple(
    dict.fromkeys(device.name for each in TOOLCHAINS.values() for device in each.devices)
)
#: The devices that `export` can judge on, beside each format's usual one.
FOR_EXPORT = ("micro",)
