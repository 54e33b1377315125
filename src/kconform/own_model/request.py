"""What a user asks of `check` or `export`, and the opening of the model that both begin with."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from kconform.backends import BACKENDS
from kconform.backends.choice import chosen_backend, keras_setting
from kconform.checking.bundling import Bundler
from kconform.checking.checker import Checker
from kconform.checking.explain.explainer import Policy
from kconform.checking.known.files import load_known_issues
from kconform.checking.lanes import Lanes
from kconform.core.case import Case
from kconform.core.domain import Ranges
from kconform.core.finding import Kind
from kconform.core.fitness import Limits
from kconform.core.options import CALIBRATED, INTEGER_ONLY, QUANTIZE
from kconform.core.route import Conditions, Route
from kconform.own_model import live
from kconform.own_model.files.arrays import checked_samples, split_key
from kconform.own_model.files.models import model_case, split_function
from kconform.own_model.files.presets import is_preset, preset_case
from kconform.processes.capacity import MEMORY_EACH, capacity
from kconform.processes.description import describe_run
from kconform.processes.probe import probe
from kconform.processes.supervisor import scratch_folder
from kconform.processes.warm import WARM_WORKERS
from kconform.report.directory import ReportDirectory
from kconform.report.ownership import claimed, require_outside
from kconform.routes import ROUTES

#: A worker holds a model's weights many times over: in Keras, in traces and in converters.
_COPIES = 16
Shapes = tuple[tuple[str, tuple[int | None, ...]], ...]


@dataclass(frozen=True)
class Request:
    model: str
    conditions: Conditions
    policy: Policy = field(default_factory=lambda: Policy(private=True))
    #: None to follow Keras' own setting.
    backend: str | None = None
    routes: Sequence[str] = ()
    devices: Sequence[str] = ()
    #: The values of the toolchains' options, by name.
    options: Mapping[str, Any] = field(default_factory=dict)
    inputs: Path | None = None
    against: Path | None = None
    shapes: Shapes = ()
    ranges: Ranges = ()
    custom: Sequence[str] = ()
    ignore: Collection[Kind] = ()
    allow_code: bool = False
    random_weights: bool = False
    atol: float | None = None
    rtol: float | None = None
    quantize: str | None = None
    integer_only: bool = False
    accuracy: Limits = field(default_factory=Limits)
    python: str | None = None
    software_gpu: bool = False
    known: Sequence[Path] = ()
    #: Without one, nothing is written, and so nothing is reproduced.
    report_dir: Path | None = None
    bundle: Path | None = None
    #: The file of accepted findings, and whether to write it from this run.
    baseline: Path | None = None
    update_baseline: bool = False
    #: The caller's own object, if `model` is the file that it was saved to.
    live: Any = None

    @property
    def files(self) -> list[Path]:
        """The files that the request reads. The model is the first."""
        samples = self.inputs and split_key(self.inputs)[0]
        given = (samples, self.against, *self.known, *map(Path, self.custom))
        return [split_function(self.model)[0], *filter(None, given)]

    @property
    def limit(self) -> tuple[float, float] | None:
        unset = self.atol is None and self.rtol is None
        return None if unset else (self.atol or 0.0, self.rtol or 0.0)

    @property
    def route_options(self) -> dict[str, Any]:
        quantizing = {QUANTIZE: self.quantize, INTEGER_ONLY: self.integer_only}
        return {**self.options, **{name: value for name, value in quantizing.items() if value}}

    @property
    def calibrates(self) -> bool:
        return self.quantize in CALIBRATED or any(each.calibrated for each in self._named_routes)

    @property
    def _named_routes(self) -> list[Route]:
        """The named routes that are TensorFlow's, since no other back end has any that quantize."""
        return [ROUTES[name] for name in self.routes if name in ROUTES]

    @property
    def fitness(self) -> bool | None:
        """True to measure every artifact's fitness, False for the quantized ones, None for none."""
        if self.accuracy != Limits():
            return True
        named = any(each.quantize for each in self._named_routes)
        return False if named or self.against or self.quantize else None


@dataclass(frozen=True)
class Session:
    """The workers and folders with which a request is carried out."""

    request: Request
    checker: Checker
    lanes: Lanes
    #: For links, copies and files that are not yet in their place.
    staging: Path
    bundler: Bundler | None

    def case(self) -> Case:
        """Open the user's model, and return it as a case with the request's settings."""
        request, pool = self.request, self.checker.pool
        if is_preset(request.model):
            case, size = preset_case(request.model, pool)
        else:
            case = model_case(request.model, request.custom, request.allow_code, pool, self.staging)
            size = _size(request.files[0])
        self.lanes.keep_to(capacity(each=MEMORY_EACH + _COPIES * size))
        samples, key = split_key(request.inputs) if request.inputs else (None, None)
        setup = replace(
            case.setup,
            inputs=checked_samples(samples, key) if samples else None,
            inputs_key=key,
            shapes=request.shapes,
            ranges=request.ranges,
            brought=request.against is not None,
            random_weights=request.random_weights,
            limit=request.limit,
            fitness=request.fitness,
            holds_out=request.calibrates,
        )
        case = replace(case, setup=setup)
        if case.keras == 3:
            case = case.on(chosen_backend(request.backend, self.checker.stack))
        if request.live is not None:
            live.require_same(request.live, case, pool, self.staging)
        return case

    def reference_of(self, case: Case) -> str:
        """Return in words which Keras gives the case's reference, and why that one."""
        words = f"Keras {case.keras} on {BACKENDS[case.backend].title}"
        setting, origin = keras_setting()
        if case.backend != (self.request.backend or setting):
            return f"{words}, its only back end"
        return f"{words}, as {origin} says" if origin and not self.request.backend else words

    def report(self, command: str, **fields: Any) -> ReportDirectory | None:
        request = self.request
        limit = {"atol": request.atol, "rtol": request.rtol} if request.limit else {}
        limit |= {name: v for name, v in asdict(request.accuracy).items() if v is not None}
        run = describe_run(
            self.checker.stack,
            command=command,
            **request.route_options,
            export_device=request.conditions.export_device,
            **fields,
            **limit,
        )
        folder = request.report_dir
        return ReportDirectory(folder, run, self.checker.issues.values()) if folder else None


@contextlib.contextmanager
def opened(request: Request) -> Iterator[Session]:
    issues = load_known_issues(request.known)
    if request.against:
        # Nodes cannot be cut out of the user's file, so no operator's issue can be confirmed.
        issues = [replace(i, remedy=None) for i in issues if not (i.operator or i.trace)]
    with contextlib.ExitStack() as held:
        if warm := WARM_WORKERS.get():
            stack = held.enter_context(warm.lent(request.python, request.software_gpu))
        else:
            stack = probe(request.python, request.software_gpu)
        if request.report_dir:
            require_outside(request.report_dir, request.files)
            held.enter_context(claimed(request.report_dir))
        bundler = None
        if request.bundle:
            bundler = Bundler(request.bundle, own=True, private=request.policy.private)
            bundler.require_free(request.files)
            held.enter_context(bundler.drafting())
        staging = held.enter_context(scratch_folder())
        checker = Checker(stack, issues, request.conditions)
        held.callback(checker.close)
        lanes = Lanes(checker, capacity(each=MEMORY_EACH))
        held.callback(lanes.close)
        yield Session(request, checker, lanes, staging, bundler)


def _size(model: Path) -> int:
    """Return the model's bytes on disk, or 0 if it cannot be read. Opening it will say why."""
    with contextlib.suppress(OSError, ValueError):
        return sum(each.stat().st_size for each in (model, *model.glob("variables/*")))
    return 0
