"""What `kconform export` prints: a few lines for each file, written or not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.console import Console
from rich.filesize import decimal

from kconform.checking.export import RightFile
from kconform.core.backend import split_route
from kconform.core.domain import spelled_range
from kconform.core.finding import BREAKDOWNS, Finding, Kind
from kconform.core.interface import Feature
from kconform.core.text import milliseconds, printable
from kconform.own_model.bundle_text import bundle_lines
from kconform.own_model.commands import export_command, shape_flags
from kconform.own_model.export_model import Exported, ModelExport
from kconform.own_model.quantizing import can_leave_floats
from kconform.own_model.terminal import about, hinted, remarks, some
from kconform.remedies import REMEDIES
from kconform.remedies.prices import price_of
from kconform.report.chart import spelled
from kconform.report.error_text import brief
from kconform.report.fitness_text import quantized_lines
from kconform.routes import like

_MOST_SIZES = 5


def show(done: ModelExport, console: Console) -> None:
    for number, file in enumerate(done.files):
        written = file.size is not None
        state = f"written, {decimal(file.size)}" if file.size is not None else "not written"
        if written and file.result.file and file.result.file.latency:
            state += f", {milliseconds(file.result.file.latency)} a call"
        if number:
            console.print()
        heading = printable(f"{file.out.path}: {state}")
        console.print(heading, style="bold green" if written else "bold red", soft_wrap=True)
        lines = _written(done, file) if written else _blockers(done, file)
        console.print("\n".join(f"  {printable(line)}" for line in lines), soft_wrap=True)
    console.print(f"\nreference: {done.reference}", soft_wrap=True)
    if done.request.report_dir:
        console.print(f"report: {done.request.report_dir / 'index.html'}", soft_wrap=True)
    for line in bundle_lines(done.request, done.bundle, done.not_bundled):
        console.print(printable(line), soft_wrap=True)


def _written(done: ModelExport, file: Exported) -> Iterator[str]:
    result, verdict = file.result, file.result.verdict
    assert result.interface is not None and result.file is not None
    interface = result.interface
    yield f"inputs:  {_features(interface.inputs)}"
    yield f"outputs: {_features(interface.outputs)}"
    for port in (*interface.inputs, *interface.outputs):
        if port.quantization:
            yield "  {}: scale {:.9g}, zero point {}".format(port.name, *port.quantization)
    worst = verdict.worst
    error = f"{spelled(worst)} allowed, in {worst.output}" if worst and worst.error else "none"
    yield f"worst error: {error}"
    yield "judged at: " + "; ".join(
        f"{name} {', '.join(map(_shape, shapes[:_MOST_SIZES]))}"
        for name, shapes in interface.fed.items()
    )
    if interface.domain:
        ranges = (f"{name} {spelled_range(low, high)}" for name, low, high in interface.domain)
        yield f"domain: {', '.join(ranges)}, wherever Keras gives a finite result"
    if done.form.explicit_state:
        start = "its zero point" if done.request.integer_only else "zeros"
        yield f"state: start each input S at {start}, and pass each output S_next back as S"
    if interface.stateful:
        yield f"state: the file keeps it between calls. {file.out.export.resetting}"
        yield "  with --explicit-state, the caller holds it instead"
    yield from _remedies(result.file, file.out.export.extension)
    if result.device == "evaluator":
        yield "judged by kconform's evaluator only, since Apple's runtime needs macOS"
    if verdict.unjudged:
        yield f"{verdict.unjudged:,} output elements were not judged, since rounding decides them"
    if done.request.random_weights:
        yield "it holds random weights, not the model's own"
    if file.quantized:
        yield from quantized_lines(file.quantized, verdict.fitness)
    yield from remarks(verdict)


def _features(features: Sequence[Feature]) -> str:
    return ", ".join(f"{f.name} {f.dtype}{_shape(f.shape)}" for f in features)


def _shape(sizes: Sequence[int | None] | None) -> str:
    words = ["..."] if sizes is None else ["?" if n is None else str(n) for n in sizes]
    return f"[{','.join(words)}]"


def _remedies(file: RightFile, extension: str) -> Iterator[str]:
    if file.avoided:
        yield (
            f"converted as on the {file.way} route, since the usual one gave: "
            + brief(replace(file.avoided, after=None))[:300]
        )
    for name in dict.fromkeys(mend.remedy for mend in file.mends):
        mends = [each for each in file.mends if each.remedy == name]
        remedy = REMEDIES[name]
        layers = list(dict.fromkeys(layer for mend in mends for layer in mend.layers))
        why = "a precaution against" if all(mend.precaution for mend in mends) else "avoids"
        where = f", in {some(layers)}" if layers else ""
        yield f"remedy {name}: {remedy.summary}"
        yield f"  {why} {', '.join(dict.fromkeys(mend.issue for mend in mends))}{where}"
        if price := price_of(name, [extension]):
            yield f"  price: {price}"


def _each_once(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Yield each finding once. A fault may show again after a remedy or a cut, or per output."""
    firsts: dict[tuple[object, ...], Finding] = {}
    for finding in findings:
        same = finding.known or brief(replace(finding, after=None))
        firsts.setdefault((same, finding.kind, finding.layers), finding)
    yield from firsts.values()


def _flags_for_a_script(done: ModelExport, file: Exported) -> str | None:
    """Return the flags of the check that converts as this export did."""
    converted = file.result.converted
    route = like(converted.route, done.request.quantize) if converted else None
    if route is None:
        return None
    backend, name = split_route(route)
    return f"--route {name}" + (f" --backend {backend}" if backend != done.backend else "")


def _blockers(done: ModelExport, file: Exported) -> Iterator[str]:
    """Yield the lines that say why a file was not written, and what works instead."""
    verdict = file.result.verdict
    if file.trouble:
        yield f"it conforms, but could not be put in its place: {file.trouble}"
        return
    for finding in _each_once((*verdict.findings, *verdict.behind)):
        yield f"{finding.kind} at {finding.stage}: {brief(finding)}"
        yield from (f"  {line}" for line in about(finding, done.issues))
    for finding, cause in zip(verdict.findings, file.result.causes, strict=False):
        if cause and done.request.report_dir and finding.kind in BREAKDOWNS and file.result.log:
            yield f"log: {done.request.report_dir / 'findings' / cause / 'worker.log'}"
    if any(finding.kind is Kind.ACCURACY for finding in verdict.new):
        yield "--min-agreement and --max-error set what you accept"
        request = done.request
        int8 = replace(request, quantize="int8", integer_only=False)
        if request.quantize and not can_leave_floats(file.out.route, request):
            how = "without --integer-only" if request.integer_only else "on enough rows"
            if can_leave_floats(file.out.route, int8):
                yield f"{how}, --quantize int8 leaves the layers that lose most in floats"
    elif verdict.new and (flags := _flags_for_a_script(done, file)):
        yield f"for a script that shows a new fault, run `kconform check` with `{flags}`"
    if verdict.reason:
        yield hinted(verdict.reason)
    if verdict.remedied:
        yield str(verdict.remedied)
    if file.quantized and verdict.fitness:
        yield from quantized_lines(file.quantized, verdict.fitness)
    yield from remarks(verdict)
    if file.shapes:
        yield f"tried, and works: {' '.join(shape_flags(file.shapes))}"
    if file.form:
        yield f"tried, and works: {export_command(done.request, [str(file.out.path)], file.form)}"
    if file.blocked and done.working:
        yield f"tried, and works: another format, {' or '.join(done.working)}"
