"""Writes the export command that would mend what a check has found."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence

from kconform.backends import BACKENDS
from kconform.checking.known.issue import KnownIssue
from kconform.core.domain import range_flags
from kconform.core.finding import LABELS, Kind
from kconform.core.result import Result, Status, Verdict
from kconform.own_model.export_options import has_device
from kconform.own_model.files.models import split_function
from kconform.own_model.files.outs import FORMATS
from kconform.own_model.files.presets import is_preset
from kconform.own_model.forms import FileForm
from kconform.own_model.request import Request, Shapes
from kconform.routes import ROUTES
from kconform.toolchains import FOR_EXPORT


def mending(
    request: Request, results: Sequence[Result], issues: Mapping[str, KnownIssue]
) -> str | None:
    """Return the export command that would give conforming files, or None if there is none.

    It has the formats whose findings all have a remedy, or are only about names and order.
    """
    extensions = _mended(request, results, issues)
    return _command_for(request, extensions) if extensions else None


def exportable(
    request: Request, results: Sequence[Result], issues: Mapping[str, KnownIssue]
) -> dict[str, object] | None:
    """Return, for run.json, the export of every format that passed or that the remedies mend."""
    mended = _mended(request, results, issues)
    statuses: dict[tuple[str, str | None], set[Status]] = {}
    for result in results:
        if way := ROUTES.get(result.route):
            statuses.setdefault((way.toolchain, way.quantize), set()).add(result.verdict.status)
    extensions = []
    for extension, (_, route) in FORMATS.items():
        found = statuses.get((route.toolchain, request.quantize), set())
        if extension in mended or (Status.PASS in found and Status.FAIL not in found):
            extensions.append(extension)
    if not extensions:
        return None
    return {"command": _command_for(request, extensions), "extensions": extensions}


def _mended(
    request: Request, results: Sequence[Result], issues: Mapping[str, KnownIssue]
) -> list[str]:
    """Return the extensions of the formats that failed, and that an export would mend."""
    extensions = []
    for extension, (_, route) in FORMATS.items():
        known = [(r, ROUTES[r.route]) for r in results if r.route in ROUTES and r.verdict.findings]
        # One command has only one `--quantize` mode.
        wanted = route.toolchain, request.quantize
        failed = [(r, way) for r, way in known if (way.toolchain, way.quantize) == wanted]
        # An export avoids another back end's exporters if it can, so their findings do not count.
        usual = (r.verdict for r, way in failed if BACKENDS[way.backend].traces)
        devices = {*route.devices, *_export_devices(request)}
        if failed and all(_is_mendable(verdict, issues, devices) for verdict in usual):
            extensions.append(extension)
    return extensions


def _command_for(request: Request, extensions: Sequence[str]) -> str:
    if request.live is not None:
        return export_command(
            request, [f"model{extension}" for extension in extensions], FileForm()
        )
    path = split_function(request.model)[0]
    stem = path.name if is_preset(request.model) else path.stem
    # A name must neither pass for a flag, nor be that of a file that was read.
    taken = any(file.name == stem + each for file in request.files for each in extensions)
    suffix = "-exported" if taken else ""
    outs = [f"{stem.lstrip('-')}{suffix}{each}" for each in extensions]
    return export_command(request, outs, FileForm())


def export_command(request: Request, outs: Sequence[str], form: FileForm) -> str:
    """Return the shell command that exports these files, or the Python call for a live model."""
    routes = [route for end, (_, route) in FORMATS.items() if any(o.endswith(end) for o in outs)]
    devices = [d for d in _export_devices(request) if any(has_device(r, d) for r in routes)]
    if request.live is not None:
        arguments = [*map(repr, outs), *form.arguments]
        if devices:
            arguments.append(f"devices={devices!r}")
        if request.quantize:
            arguments.append(f"quantize={request.quantize!r}")
        if request.integer_only:
            arguments.append("integer_only=True")
        return f"kconform.export(model, {', '.join(arguments)})"
    paths = (f"./{path}" if path.startswith("-") else path for path in (request.model, *outs))
    words = ["kconform export", *map(shlex.quote, paths), *_flags(request), form.flags]
    words += (f"--device {name}" for name in devices)
    return " ".join(filter(None, words))


def _export_devices(request: Request) -> list[str]:
    """Return those of the named devices on which an export can judge its file."""
    return [name for name in request.devices if name in FOR_EXPORT]


def _is_mendable(verdict: Verdict, issues: Mapping[str, KnownIssue], devices: set[str]) -> bool:
    """Return whether each fault has a remedy, which an export on these devices would apply."""
    for finding in (*verdict.findings, *verdict.behind):
        if finding.kind in LABELS:
            continue
        if finding.known is None or not issues[finding.known].remedy:
            return False
        if (only_on := issues[finding.known].devices) and devices.isdisjoint(only_on):
            return False
    aspects = verdict.remedied.aspects if verdict.remedied else verdict.aspects
    return aspects.get(Kind.VALUES) is Status.PASS


def _flags(request: Request) -> Iterator[str]:
    values = [
        ("backend", request.backend),
        ("inputs", request.inputs),
        *(("custom", each) for each in request.custom),
        *(("known", each) for each in request.known),
        *request.options.items(),
        ("quantize", request.quantize),
        ("atol", request.atol),
        ("rtol", request.rtol),
        ("min-agreement", request.accuracy.min_agreement),
        ("max-error", request.accuracy.max_error),
        ("python", request.python),
    ]
    for name, value in values:
        if value is not None:
            # After a space, a value that starts with a dash would pass for a flag.
            separator = "=" if str(value).startswith("-") else " "
            yield f"--{name}{separator}{shlex.quote(str(value))}"
    yield from shape_flags(request.shapes)
    yield from range_flags(request.ranges)
    if request.integer_only:
        yield "--integer-only"
    if request.allow_code:
        yield "--allow-code"
    if request.random_weights:
        yield "--random-weights"


def shape_flags(shapes: Shapes) -> Iterator[str]:
    for name, sizes in shapes:
        text = ",".join("?" if size is None else str(size) for size in sizes)
        yield f"--shape {shlex.quote(f'{name}={text}' if name else text)}"
