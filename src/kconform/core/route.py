"""The records for a route, and for a check: one case on one route and device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kconform.core.backend import qualified, split_route
from kconform.core.case import Case
from kconform.core.domain import Probe, Search
from kconform.core.fitness import Limits
from kconform.core.options import CALIBRATED, QUANTIZE, Options, frozen


@dataclass(frozen=True)
class Route:
    """One documented way from a Keras model to outputs: export, convert, load, run."""

    #: Its full name, with the back end in front as in `jax/onnx`, unless that is TensorFlow.
    name: str
    #: `module:function`, imported in the worker. The function takes a Job and gives an Artifact.
    driver: str
    main: bool = False
    #: Whether it can take a model built with eager execution off.
    graph_mode: bool = False
    #: Whether even the quick profile runs it.
    quick: bool = True
    #: For a main route: whether the suite runs the sweeps and whole networks on it by default.
    sweeps: bool = True
    #: Whether it opens a port on every interface. Such a route runs only when it is named.
    listens: bool = False
    #: Whether it trains the model, and is judged by the weights and not by the outputs.
    trains: bool = False
    #: Whether its trace comes from `model.export`, which does not pass `training=False`.
    exports: bool = False
    #: The route that has its trace, and no converter. A fault that shows there too is the trace's.
    base: str | None = None
    #: Whether it is the route of `kconform export`, whose file must keep every name and position.
    writes: bool = False
    #: The driver's first argument: another package's function, the file for `--against`, or the
    #: route whose conversion an export uses.
    target: str | None = None
    options: Options = ()
    #: For a route that quantizes: the one that converts in the same way, and so shares its faults.
    float_route: str | None = None
    #: For an export: the routes whose conversions it may use, the usual one first.
    ways: tuple[str, ...] = ()
    #: The back end that loads the model, if that is another. It is the driver's first argument.
    loads_on: str | None = None
    #: The package that converts, if that is not its toolchain's converter.
    converter: str | None = None
    #: Its Toolchain fills in these four. A route that another package adds keeps the defaults.
    toolchain: str = "keras"
    devices: tuple[str, ...] = ("cpu",)
    needs: tuple[str, ...] = ()
    calibrates: bool = False

    @property
    def backend(self) -> str:
        return split_route(self.name)[0]

    @property
    def quantize(self) -> str | None:
        """The mode in which it quantizes, if it does."""
        mode: str | None = dict(self.options).get(QUANTIZE)
        return mode

    @property
    def calibrated(self) -> bool:
        """Whether it fixes the ranges of the activations from samples."""
        return self.calibrates and self.quantize in CALIBRATED

    @property
    def fault_group(self) -> str:
        """A name shared by the routes through one converter, which tend to have the same faults."""
        return qualified(self.backend, self.toolchain) if self.needs else self.name


def quantizing(float_route: Route, *modes: str) -> list[Route]:
    """Return a variant of the route for each quantization mode.

    Their driver is `quantized` in the toolchain's quantize.py.
    """
    return [
        replace(
            float_route,
            name=f"{float_route.name}_{mode}",
            driver="quantize:quantized",
            main=False,
            graph_mode=False,
            options=((QUANTIZE, mode),),
            float_route=float_route.name,
        )
        for mode in modes
    ]


class CheckKey(NamedTuple):
    """What identifies a check in a report, where its case is only a name."""

    family: str
    case: str
    route: str
    device: str
    options: Options = ()


class BundleTarget(NamedTuple):
    """Tells a worker where in a bundle to write a converted file, and what to put with it."""

    folder: str
    #: The name of the file's own subfolder.
    name: str
    #: Whether the rows that the user gave must be left out.
    private: bool
    #: Whether to include some of the probes that a search would try.
    probed: bool
    #: The toolchain's `Portable.examples`.
    examples: str | None


@dataclass(frozen=True)
class Check:
    """A request to a worker, and the key of every cache of answers."""

    case: Case
    route: Route
    device: str
    #: The model that gives the reference, if that is not the one that gets converted.
    original: Case | None = None
    #: For an export: the folder to which the worker moves the file, if it conforms.
    keep: str | None = None
    #: If set, the artifact is run on probes and not on the samples.
    search: Search | None = None
    #: If set, the worker writes the file and its test data into that bundle.
    bundle: BundleTarget | None = None
    #: If set, a large quantized file that misses these limits is not judged for faithfulness.
    #: That takes long, and an export goes on to make another file, with layers in floats.
    put_off_past: Limits | None = None

    def to_json(self) -> dict[str, Any]:
        original = self.original and self.original.to_json()
        return vars(self) | {
            "case": self.case.to_json(),
            "route": vars(self.route),
            "original": original,
            "search": self.search and vars(self.search),
            "put_off_past": self.put_off_past and vars(self.put_off_past),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Check:
        route = Route(**dict(frozen(data["route"])))
        original = data["original"] and Case.from_json(data["original"])
        case = Case.from_json(data["case"])
        search = None
        if asked := dict(frozen(data["search"] or {})):
            skipped = tuple(Probe(*each) for each in asked["skipped"])
            search = Search(skipped, asked["narrow"] and Probe(*asked["narrow"]), asked["seed"])
        bundle = data["bundle"] and BundleTarget(*data["bundle"])
        limits = data["put_off_past"] and Limits(**data["put_off_past"])
        return cls(case, route, data["device"], original, data["keep"], search, bundle, limits)


@dataclass(frozen=True)
class Conditions:
    """The settings that are the same for every check of a run."""

    timeout: float = 120.0
    export_device: str = "cpu"
    #: Whether a route that listens may run where it cannot have a private network.
    allow_listening: bool = False
    #: Where cases find the user's own modules, after everything that is installed.
    import_folders: tuple[str, ...] = ()
