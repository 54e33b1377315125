"""The records in which a toolchain describes itself. Each folder of toolchains/ has one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kconform.core.finding import Part
from kconform.core.options import RouteOption
from kconform.core.route import Route
from kconform.core.stack import Stack

#: Set for the workers that may see TensorFlow's GPUs.
GPU_VARIABLE = "KCONFORM_TENSORFLOW_GPU"

#: A function that returns why a stack cannot have a device, or None if it may have it.
Rule = Callable[[Stack], str | None]


def _feature(why: str, *any_of: str) -> Rule:
    """Return a rule that gives `why` unless the stack has one of these features."""
    return lambda stack: None if stack.features.intersection(any_of) else why


def needs_package(name: str) -> Rule:
    return lambda s: s.broken.get(name) if name in s.versions else f"not installed: {name}"


NEEDS_NVIDIA = _feature("no NVIDIA driver", "nvidia")
NEEDS_GPU = _feature("no GPU driver", "nvidia", "render", "darwin", "win32")
NEEDS_NPU = _feature("no NPU driver", "accel", "win32")
NEEDS_MACOS = _feature("needs macOS", "darwin")
NEEDS_WINDOWS = _feature("needs Windows", "win32")


def needs_shaders(stack: Stack) -> str | None:
    """Return why the stack cannot run shaders, or None if it has a GPU or a software driver."""
    if stack.software_gpu or not (why := NEEDS_GPU(stack)):
        return None
    return f"{why}; --software-gpu runs its shaders on the CPU"


@dataclass(frozen=True)
class Device:
    name: str
    description: str
    #: None if it works wherever the runtime is installed. If there is a rule and it passes,
    #: `absence` in the toolchain's run.py decides whether the device is present.
    rule: Rule | None = None
    #: Whether it runs by default where it is present.
    default: bool = True
    #: Whether it is TensorFlow's GPU, which is hidden from the workers of other devices.
    tensorflow_gpu: bool = False
    #: Set if a script may get None for an output. The script then prints this reason.
    script_gap: str | None = None
    #: Whether it runs through Vulkan on Linux, so that a software driver can stand in for a GPU.
    vulkan: bool = False
    #: Whether it takes only fixed sizes.
    static: bool = False
    #: Whether an export for it unrolls recurrent layers, since it cannot collect a loop's steps.
    unrolled: bool = False
    #: The devices that run the ops which it does not support, so that it shares their faults.
    rest_on: tuple[str, ...] = ()
    #: The package to blame for its kernels, if that is not the toolchain's runtime.
    runtime: str | None = None

    def ruled_out(self, stack: Stack) -> str | None:
        return self.rule(stack) if self.rule else None


@dataclass(frozen=True)
class Package:
    name: str
    #: Its repository on GitHub, if faults can be blamed on it.
    tracker: str | None = None
    #: What that tracker asks for besides a description, code, output, versions and system.
    headings: tuple[str, ...] = ()
    #: The names of other distributions that provide it, such as a nightly build.
    also: tuple[str, ...] = ()
    #: A compiled file that it cannot do without, and that only its wheels have.
    binary: str | None = None


@dataclass(frozen=True)
class SecondOpinion:
    """A plainer way to run an artifact, which shows whose fault a wrong result is."""

    #: What the toolchain's run.py takes as the job's device.
    device: str
    #: Words that complete "the same file is right ...".
    how: str
    #: What is at fault if the result is right this way.
    blames: Part = Part.RUNTIME
    #: False if it shares code with the runtime, so that the same wrong result proves nothing.
    independent: bool = True


@dataclass(frozen=True)
class FileFormat:
    """A kind of file that users bring."""

    name: str
    description: str
    #: Takes a path and its first bytes, which are empty for a folder. Returns the path of the whole
    #: model if that path is a model in this format or a part of one, and else None.
    find: Callable[[Path, bytes], Path | None] = lambda path, start: None
    #: `module:function` for `--against`. It takes the path and a Job.
    driver: str | None = None
    #: `module:function` for `kconform inspect`. It takes the path and gives a ModelGraph as JSON.
    graph_reader: str | None = None
    #: The extension that its runtime insists on.
    suffix: str | None = None


@dataclass(frozen=True)
class Portable:
    """How a toolchain's files are run from a bundle, where only its runtime is installed."""

    #: The module with `opened`, which takes a DeviceJob and a path, and with `absence`.
    module: str
    #: In a reproduction: the variable that holds the converted model.
    variable: str
    #: `module:function` that writes a file's calls beside it, for the runtime's own test runners.
    examples: str | None = None


@dataclass(frozen=True)
class Export:
    """How `kconform export` writes a toolchain's format. The driver is `export` in export.py."""

    extension: str
    #: The routes whose conversions it may use, the usual one first.
    ways: tuple[str, ...]
    #: The first of these that is present judges the file.
    devices: tuple[str, ...]
    #: The extensions of the files that go beside it.
    beside: tuple[str, ...] = ()
    #: Takes a file of this format, which may be damaged or missing, and a file beside it. Returns
    #: whether the second belongs to the first.
    owns: Callable[[Path, Path], bool] = lambda file, beside: False
    #: What `--quantize` takes for it, and whether its integer modes need samples.
    modes: tuple[str, ...] = ()
    calibrates: bool = False
    #: The modes in which chosen layers can be left in floats.
    leaves_floats: tuple[str, ...] = ()
    #: The sentence that tells a user how to start a new stream, if the file keeps state.
    resetting: str = "To reset it, load the file again"


@dataclass(frozen=True, eq=False)
class Toolchain:
    name: str
    #: The Python package of its folder. Its routes name their drivers relative to that.
    module: str
    routes: tuple[Route, ...]
    #: The first is the default.
    devices: tuple[Device, ...]
    packages: tuple[Package, ...]
    #: The names of the packages to blame for a fault in conversion, and for one at run time.
    converter: str
    runtime: str
    #: The package to blame for a fault in quantization, if that is not the converter.
    quantizer: str | None = None
    #: The packages that its routes need besides TensorFlow, and the modules that they import.
    needs: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    #: Variables to set to 1 before any of those is imported.
    telemetry_off: tuple[str, ...] = ()
    options: tuple[RouteOption, ...] = ()
    #: These are ordered from the one most like the runtime to the plainest.
    second_opinions: tuple[SecondOpinion, ...] = ()
    #: Patterns for the errors which say that it lacks an op. Each captures the op's name, and the
    #: first one captures the name of a TensorFlow op.
    refusals: tuple[str, ...] = ()
    artifact: FileFormat | None = None
    export: Export | None = None
    portable: Portable | None = None
    #: Patterns for the parts of its errors that say nothing of their cause.
    boilerplate: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Fill in the routes' toolchain fields, and add the route of `kconform export`."""
        devices = tuple(device.name for device in self.devices)
        own: dict[str, Any] = {"toolchain": self.name, "devices": devices, "needs": self.needs}
        own["calibrates"] = bool(self.export and self.export.calibrates)
        routes = [replace(r, driver=f"{self.module}.{r.driver}", **own) for r in self.routes]
        if self.export:
            usual = next(route for route in routes if route.name == self.export.ways[0])
            own["devices"] = self.export.devices
            routes.append(
                Route(
                    f"kconform_{usual.name}",
                    f"{self.module}.export:export",
                    graph_mode=usual.graph_mode,
                    writes=True,
                    target=usual.name,
                    ways=self.export.ways,
                    **own,
                )
            )
        object.__setattr__(self, "routes", tuple(routes))

    def ruled_out(self, device: str, stack: Stack) -> str | None:
        """Return why a stack cannot have the device, as far as that is known without trying."""
        return needs_package(self.runtime)(stack) or self.device(device).ruled_out(stack)

    def device(self, name: str) -> Device:
        """Return the device of this name. Any other, such as a second opinion, gets defaults."""
        return next((each for each in self.devices if each.name == name), Device(name, name))
