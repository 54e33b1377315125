"""The catalogue of routes. Their steps are in `kconform.worker.routes`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any

from kconform.core.errors import InputError
from kconform.devices import devices_of


@dataclass(frozen=True)
class Route:
    """One documented way from a Keras model to outputs: export, convert, load, run."""

    name: str
    #: `module:function`, imported in the worker. The function takes a Job and gives an Artifact.
    driver: str
    #: What runs its artifact, which decides its devices.
    runtime: str = "keras"
    #: Packages that it needs besides TensorFlow.
    needs: tuple[str, ...] = ()
    main: bool = False
    #: Whether it can take a model built with eager execution off.
    graph_mode: bool = False
    #: Whether even the quick profile runs it.
    quick: bool = True
    #: Whether it opens a port on every interface. Such a route runs only when it is named.
    listens: bool = False
    #: Whether it trains the model, and is judged by the weights and not by the outputs.
    trains: bool = False
    #: The route whose artifact it converts, if it starts from one.
    base: str | None = None
    #: The driver's first argument: another package's function, or the file for `--against`.
    target: str | None = None

    @property
    def devices(self) -> list[str]:
        return [device.name for device in devices_of(self.runtime)]

    @property
    def toolchain(self) -> str:
        """Routes of one toolchain tend to share their faults."""
        return self.name.split("_")[0] if self.needs else self.name


def _route(driver: str, runtime: str, **record: Any) -> Route:
    needs = {
        "litert": ("ai-edge-litert",),
        "onnxruntime": ("tf2onnx", "onnxruntime"),
        "coreml": ("coremltools",),
        "openvino": ("openvino",),
    }
    name = driver.partition(":")[2]
    return Route(name, f"{DRIVERS}.{driver}", runtime, needs.get(runtime, ()), **record)


def _federated(name: str, function: str) -> Route:
    driver, needs = f"{DRIVERS}.federated:{function}", ("tensorflow-federated",)
    return Route(name, driver, "tff", needs, quick=False, listens=True, trains=True)


DRIVERS = "kconform.worker.routes"
_BUILT_IN = (
    _route("functions:concrete", "tensorflow", main=True),
    _route("frozen:frozen", "tensorflow", graph_mode=True, base="concrete"),
    _route("functions:xla", "tensorflow", base="concrete"),
    _route("saved_model:saved_model", "tensorflow", main=True),
    _route("keras_files:keras_file", "keras", main=True),
    _route("keras_files:h5", "keras"),
    _route("keras_files:config", "keras"),
    _route("litert:litert", "litert", main=True, base="saved_model"),
    _route("litert:litert_keras", "litert", quick=False),
    _route("litert:litert_function", "litert", quick=False, base="concrete"),
    _route("litert:litert_export", "litert", quick=False, base="saved_model"),
    _route("onnx:onnx", "onnxruntime", main=True, graph_mode=True, base="concrete"),
    _route("onnx:onnx_keras", "onnxruntime", graph_mode=True),
    _route("onnx:onnx_export", "onnxruntime", quick=False),
    _route("coreml:coreml", "coreml", main=True, base="concrete"),
    _route("coreml:coreml_fp16", "coreml", quick=False, base="concrete"),
    _route("openvino:openvino", "openvino", main=True, base="saved_model"),
    _federated("tff", "tff_variables"),
    _federated("tff_functional", "tff_functional"),
)


def _installed() -> list[Route]:
    """Other packages' routes. Only a worker imports their code."""
    points = sorted(entry_points(group="kconform.routes"), key=lambda point: point.name)
    return [
        Route(p.name, "kconform.worker.external:external", main=True, target=p.value)
        for p in points
    ]


_ALL = (*_BUILT_IN, *_installed())
ROUTES = {route.name: route for route in _ALL}


def select_routes(names: Sequence[str]) -> list[Route]:
    for route in _ALL[len(_BUILT_IN) :]:
        if sum(other.name == route.name for other in _ALL) > 1:
            raise InputError(
                f"{route.target} adds the route {route.name!r}, but that name is taken"
            )
    for name in names:
        if name not in ROUTES:
            raise InputError(f"unknown route {name!r}; choose from {', '.join(ROUTES)}")
    return [ROUTES[name] for name in dict.fromkeys(names)]
