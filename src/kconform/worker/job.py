"""What a route's driver is given, and what it gives back."""

from __future__ import annotations

import inspect
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kconform.core.finding import Stage
from kconform.core.fitness import Limits
from kconform.core.interface import Interface
from kconform.core.precision import FP32, Precision
from kconform.core.reason import Unanswered, Why
from kconform.core.recipe import RecordedStep
from kconform.core.source import Prelude, inlined
from kconform.judge.evidence import Answer, Array, Listing, Port, Rounding
from kconform.judge.quantized.twin import Twin
from kconform.judge.training import Trained
from kconform.worker.steps import VARIABLES, once, run_step, step_key

if TYPE_CHECKING:
    from kconform.worker.model.subject import Subject

T = TypeVar("T")

#: Variables that a reproduction defines by itself.
GIVEN = frozenset({"model", "specs", "folder", "feed", "samples", "custom_objects"})


@dataclass(frozen=True)
class Placement:
    """Where a runtime says that it ran a model."""

    used_device: bool
    #: What to tell the user, if the device did not run all of it.
    note: str | None = None
    #: The keys of the outputs that the device had a part in, as far as the runtime shows it.
    outputs: Collection[str] = ()

    @classmethod
    def counted(cls, device: str, taken: int, left: int) -> Placement:
        """Return the placement for a device that took `taken` nodes, and left `left` to the CPU."""
        note = f"{device} took {taken} of {taken + left} nodes"
        return cls(taken > 0, note if left or not taken else None)


@dataclass(frozen=True)
class ExactKernels:
    """A runtime's slower integer kernels, for a processor on which its usual ones saturate."""

    run: Callable[[Sequence[Array]], Answer]
    #: What to tell the user, if the file is faithful only with them.
    note: str


@dataclass(frozen=True)
class HalfConstants:
    """The constants that an artifact holds in float16."""

    #: The number of elements in those constants, and the number in its float32 constants.
    count: int
    wide_count: int
    read: Callable[[], Sequence[Array]]


@dataclass(frozen=True)
class Artifact:
    """A converted model, loaded and ready."""

    inputs: Sequence[Port]
    #: None if they are only known after a run.
    outputs: Sequence[Port] | None
    #: Takes an array for each of `inputs`, and raises NotJudged if it cannot know the result.
    #: None if the device would not take the model.
    run: Callable[[Sequence[Array]], Answer] | None
    #: None if the format makes no promise about loops.
    loops: int | None = None
    precision: Precision = FP32
    listing: Listing | None = None
    #: Call it after the runs to learn where they ran. None if there is no fallback device.
    placement: Callable[[], Placement] | None = None
    #: A second way to run it, whose results must agree. Core ML has kconform's evaluator.
    second_opinion: Callable[[Sequence[Array]], Answer] | None = None
    #: Takes what `run` takes, and gives all the tensors of the main graph by name.
    tensors: Callable[[Sequence[Array]], Mapping[str, Array]] | None = None
    #: Makes its twin, a float copy that imitates its rounding. Set if it holds quantized tensors
    #: that the Keras model need not have.
    twin: Callable[[], Twin] | None = None
    #: Set for a file that the user converted, whose verdict must not depend on the processor.
    exact: ExactKernels | None = None
    #: What its user should know, such as the ops that a quantizer left in floats.
    notes: Sequence[str] = ()
    #: How to use an exported file. It is shown only if the file passes.
    advice: Sequence[str] = ()
    #: Set if it holds constants in float16. They may call for a wider allowance than `precision`.
    halves: HalfConstants | None = None
    #: Like `run`, with each float16 result rounded. Set if `run` may keep those in float32.
    in_half: Callable[[Sequence[Array]], Answer] | None = None
    #: False if it is called as the model is, with Python's own containers and not by names.
    has_names: bool = True
    #: Writes its file into a folder, and gives the path. None if it takes a framework to run it.
    save: Callable[[Path], Path] | None = None
    #: Whether `run` first fits the model's inputs to the file's own layout, dtypes and scales.
    adapts: bool = False


class NotApplicable(Unanswered):
    """The route's documentation rules this model out."""

    usual_code = Why.NOT_APPLICABLE


@dataclass(frozen=True)
class DeviceJob:
    """What a driver needs to open a file on a device. A bundle's `verify.py` has only this."""

    #: An empty folder, removed after the check.
    folder: Path
    emit: Callable[..., None]
    device: str = "cpu"
    #: The variables of the steps so far, if they are being written down for a reproduction.
    recorded: set[str] | None = None

    def step(self, stage: Stage, function: Callable[..., T], *args: Any) -> T:
        """Call the toolchain. Only what goes wrong in here can become a finding."""
        self.record(function, *args)
        return self.attempt(stage, function, *args)

    def attempt(self, stage: Stage, function: Callable[..., T], *args: Any) -> T:
        """Like `step`, for a call that is no part of a reproduction."""
        self.emit("stage", stage=stage.value)
        return run_step(stage, function, *args)

    def view(self, function: Callable[..., T], *args: Any) -> T:
        """Inspect an artifact. A reproduction includes this step only if its finding needs it."""
        self.record(function, *args, optional=True)
        return function(*args)

    def record_table(self, variable: str, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Record a step that defines `variable` as a dict of these functions, with their source."""
        if self.recorded is None or variable in self.recorded:
            return
        prelude = Prelude()
        for function in functions.values():
            prelude.define(function)
        items = ", ".join(f'"{name}": {function.__name__}' for name, function in functions.items())
        self.recorded.add(variable)
        parts = tuple(prelude.imports), tuple(prelude.definitions)
        self.emit("step", **asdict(RecordedStep(variable, f"{variable} = {{{items}}}", *parts)))

    def record(self, function: Callable[..., Any], *args: Any, optional: bool = False) -> None:
        """Emit a `@gives` function's body as a step of the reproduction, if one is recorded."""
        if self.recorded is None or function not in VARIABLES:
            return
        if function.__qualname__ in self.recorded:
            return
        named = zip(inspect.signature(function).parameters, args, strict=False)
        literals = {name: v for name, v in named if name not in GIVEN | self.recorded}
        prelude = Prelude()
        variable = VARIABLES[function]
        code = inlined(function, variable, literals, prelude)
        self.recorded.update((variable, function.__qualname__))
        step = RecordedStep(
            variable, code, tuple(prelude.imports), tuple(prelude.definitions), optional
        )
        self.emit("step", **asdict(step))


@dataclass(frozen=True, kw_only=True)
class Job(DeviceJob):
    """What a driver is given: the model to convert, the route's options, and the device."""

    subject: Subject
    #: The route's options. One that is not set is missing.
    options: Mapping[str, Any] = field(default_factory=dict)
    #: For an export: the names that the file must have.
    wanted: Interface = field(default_factory=lambda: Interface((), (), {}))
    #: Whether the route fixes the ranges of the activations from samples.
    calibrates: bool = False
    #: The check's `put_off_past`.
    put_off_past: Limits | None = None
    #: Whether the last batches are probes of a search, after the samples have passed.
    probing: bool = False
    #: Whether the model is a pack: several models converted as one. Its failure is no finding.
    packed: bool = False
    #: For an export: a function that repeats the file's first call, so that it can be timed.
    calls: list[Callable[[], Answer]] = field(default_factory=list)
    #: Filled when a quantized file is judged, with a function that returns how far the file's
    #: rounding may move each sample's outputs.
    rounding: list[Callable[[], Rounding]] = field(default_factory=list)

    def shared_step(self, stage: Stage, function: Callable[..., T], *args: Any) -> T:
        """Like `step`, but done once for each model and set of arguments, whichever route asks.

        In place of the job's folder it gets one of its own, which lasts as long as the model.
        """
        self.record(function, *args)

        def work() -> T:
            folder = Path(tempfile.mkdtemp(dir=self.subject.folder))
            lasting = (folder if arg is self.folder else arg for arg in args)
            return self.attempt(stage, function, *lasting)

        key = step_key(function, *(arg for arg in args if arg is not self.folder))
        return once(self.subject.shared, key, work)


Driver = Callable[[Job], Artifact | Trained]


def require_keras_3(job: Job) -> None:
    if job.subject.case.keras != 3:
        raise NotApplicable("model.export takes a format only in Keras 3")
