"""Runs in a worker: opens one file on one device, and judges it by the stored reference."""

from __future__ import annotations

import importlib
import inspect
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from kconform.core.bundle import BundledFile, bundled_file
from kconform.core.finding import Stage
from kconform.core.reason import Reason, Why
from kconform.core.result import Verdict
from kconform.judge.binding import in_port_order
from kconform.judge.evidence import NotJudged, Port, Reference
from kconform.judge.stored import restored
from kconform.judge.verdict import judge
from kconform.toolchains import TOOLCHAINS
from kconform.worker.against import adapted, within_bounds
from kconform.worker.job import GIVEN, Artifact, DeviceJob, NotApplicable
from kconform.worker.latency import latency
from kconform.worker.messages import reading, summarize
from kconform.worker.observation import observe, with_placement, with_second_opinion
from kconform.worker.server import emit
from kconform.worker.steps import VARIABLES, Breakdown


@dataclass(frozen=True)
class _Logged(DeviceJob):
    """A job that reports each call of the runtime to the controller, with its plain arguments.

    `kconform import` writes a script from those calls.
    """

    path: str = ""
    told: set[Callable[..., Any]] = field(default_factory=set)

    def record(self, function: Callable[..., Any], *args: Any, optional: bool = False) -> None:
        if function in VARIABLES and function not in self.told:
            self.told.add(function)
            named = zip(inspect.signature(function).parameters, args, strict=False)
            plain = {name: value for name, value in named if self._is_plain(name, value)}
            name = f"{function.__module__}:{function.__name__}"
            self.emit("call", call={"step": name, "arguments": plain, "optional": optional})

    def _is_plain(self, name: str, value: Any) -> bool:
        """Return whether an argument can go into a script as a literal."""
        items = value.values() if isinstance(value, dict) else [value]
        simple = all(isinstance(each, (str, int)) for each in items)
        is_a_path = isinstance(value, str) and value.startswith((self.path, str(self.folder)))
        return simple and name not in GIVEN and not is_a_path


def absence(module: str, device: str | None) -> str | None:
    """Return why a runtime, or this device of it, does not work here."""
    try:
        runtime = importlib.import_module(module)
    except Exception as error:
        return f"its runtime does not import: {summarize(error)}"
    why: str | None = runtime.absence(device) if device else None
    return why


def judged(
    file: Mapping[str, Any], path: str, data: str, device: str, original: bool
) -> dict[str, Any]:
    """Judge one file on one device, and return its line of results.jsonl."""
    bundled = bundled_file(file)
    seconds = None
    with tempfile.TemporaryDirectory() as folder:
        try:
            artifact = _opened(bundled, _Logged(Path(folder), emit, device, path=path), original)
            verdict, seconds = _verdict(bundled, artifact, Path(data), device, original)
        except NotApplicable as error:
            verdict = Verdict(reason=error.reason)
        except NotJudged as error:
            verdict = Verdict.inconclusive(error.reason)
        except Breakdown as breakdown:
            verdict = Verdict((breakdown.finding,))
        except MemoryError:
            verdict = Verdict.inconclusive(Reason.of(Why.OUT_OF_MEMORY))
    if not original:
        verdict = verdict.with_notes("it is not the file that the bundle was made with")
    line = bundled.result(device, verdict).to_json() | {"latency": seconds}
    if verdict.findings:
        line["loci"] = [asdict(finding.locus) for finding in verdict.findings]
    return line


def _opened(file: BundledFile, job: _Logged, original: bool) -> Artifact:
    portable = TOOLCHAINS[file.toolchain].portable
    assert portable is not None
    runtime = importlib.import_module(portable.module)
    try:
        artifact: Artifact = runtime.opened(job, job.path)
    except (Breakdown, NotApplicable, NotJudged, MemoryError):
        raise
    except Exception:
        if original:
            raise
        with reading(job.path):
            raise
    scales = {name: (scale, zero_point) for name, scale, zero_point in file.scales}

    def scaled(ports: Sequence[Port]) -> list[Port]:
        return [replace(port, quantization=scales.get(port.names[0])) for port in ports]

    outputs = artifact.outputs and scaled(artifact.outputs)
    return replace(artifact, inputs=scaled(artifact.inputs), outputs=outputs)


def _verdict(
    file: BundledFile, artifact: Artifact, data: Path, device: str, original: bool
) -> tuple[Verdict, float | None]:
    """Return the verdict, and the seconds that a call takes on the first sample."""
    reference, given = restored(data, artifact.precision.name)
    if file.adapts:
        artifact = adapted(reference.inputs, artifact)
    reference = within_bounds(reference, artifact.inputs, given)
    if TOOLCHAINS[file.toolchain].device(device).static:
        reference = _at_the_first_sizes(reference)
    seen = observe(artifact, reference)
    if file.loops and (original or artifact.loops is not None):
        held = file.loops[1] if artifact.loops is None else artifact.loops
        seen = replace(seen, loops=(file.loops[0], held))
    emit("stage", stage=Stage.COMPARE.value)
    verdict = with_second_opinion(judge(reference, seen), artifact, reference, seen)
    if seen.breakdown:
        return verdict, None
    verdict = with_placement(verdict, artifact)
    run = artifact.run
    if run is None or not seen.answers or verdict.why is Why.FELL_BACK:
        return verdict, None
    feed = reference.samples[0].feed
    arrays = [feed[slot.label].copy() for slot in in_port_order(reference.inputs, artifact.inputs)]
    return verdict, latency(lambda: run(arrays), device)


def _at_the_first_sizes(reference: Reference) -> Reference:
    """Return the reference with the first sample in place of each that has other shapes.

    This is for a device that takes only fixed sizes.
    """
    first = reference.samples[0]
    samples = [
        sample if all(v.shape == first.feed[n].shape for n, v in sample.feed.items()) else first
        for sample in reference.samples
    ]
    return replace(reference, samples=samples)
