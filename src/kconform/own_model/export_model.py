"""Exports one model of the user's. Both `kconform export` and the Python API come here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

from kconform.checking.bundling import Bundled
from kconform.checking.carrying import with_fixed_weights
from kconform.checking.checker import Checked, Checker
from kconform.checking.explain.blockers import with_all_blockers
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.export import reading_as_exported
from kconform.checking.known.issue import KnownIssue
from kconform.checking.lanes import Task, sharing
from kconform.checking.narration import narrated
from kconform.core.case import Case
from kconform.core.errors import InputError
from kconform.core.finding import Kind
from kconform.core.fitness import QuantizedFile
from kconform.core.options import IN_INTEGERS
from kconform.core.reason import Why
from kconform.core.result import Status
from kconform.core.route import Check, Route
from kconform.own_model.accuracy import is_unfit, with_accuracy
from kconform.own_model.export_options import has_device, require_options, require_rows
from kconform.own_model.files.outs import FORMATS, Out, outs_from, place
from kconform.own_model.forms import FileForm, other_forms
from kconform.own_model.privacy import public_explanation, public_result
from kconform.own_model.progress import Watcher
from kconform.own_model.quantizing import can_leave_floats, quantized_file
from kconform.own_model.request import Request, Session, Shapes, opened
from kconform.processes.capacity import MEMORY_EACH
from kconform.report.directory import ReportDirectory
from kconform.routes import ROUTES, on_backend, with_options
from kconform.toolchains import FOR_EXPORT


@dataclass(frozen=True)
class Exported:
    """What became of one OUT."""

    out: Out
    result: Checked
    #: In bytes. None if it was not written.
    size: int | None = None
    #: Why a file that conforms could not be put in its place.
    trouble: str | None = None
    #: Sizes with which it was tried too, and conformed.
    shapes: Shapes = ()
    #: Another form of the model in which it was tried too, and conformed.
    form: FileForm | None = None
    quantized: QuantizedFile | None = None

    @property
    def blocked(self) -> bool:
        """Whether something is in the way, as against nothing having been judged."""
        verdict = self.result.verdict
        refused = verdict.why in (Why.CANNOT_NAME, Why.UNSUPPORTED)
        return verdict.status is Status.FAIL or refused or self.trouble is not None

    def to_json(self) -> dict[str, object]:
        verdict = public_result(self.result).verdict
        why = self.trouble
        if why is None and verdict.reason and not verdict.findings:
            why = verdict.reason.text
        fields: dict[str, object] = {"name": self.out.path.name, "size": self.size, "why": why}
        if self.quantized:
            fields |= {"route": self.result.route, "quantized": asdict(self.quantized)}
        return fields


@dataclass
class ModelExport:
    request: Request
    form: FileForm
    issues: Mapping[str, KnownIssue]
    #: The back end that gave the reference, and the same in words.
    backend: str
    reference: str
    files: list[Exported] = field(default_factory=list)
    #: The extensions of the formats that were tried with this model, and conformed.
    working: list[str] = field(default_factory=list)
    bundle: Bundled | None = None
    #: For each file that was written and is not in the bundle: why.
    not_bundled: dict[str, str] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        """INCONCLUSIVE if no file could even be judged."""
        if all(each.size is not None for each in self.files):
            return Status.FAIL if self.not_bundled else Status.PASS
        judged = any(each.size is not None or each.blocked for each in self.files)
        return Status.FAIL if judged else Status.INCONCLUSIVE


def export_model(
    request: Request, paths: Sequence[Path], progress: Watcher, form: FileForm
) -> ModelExport:
    outs = outs_from(paths, request.files)
    require_options(request, outs)
    if request.bundle and (
        inside := [p for p in paths if p.resolve().is_relative_to(request.bundle.resolve())]
    ):
        raise InputError(f"{inside[0]} lies in the bundle's folder, which gets its own copy")
    with opened(request) as session:
        case = form.applied_to(session.case())
        if request.devices:
            case = replace(case, setup=replace(case.setup, single_rows=True, static=True))
        case = with_fixed_weights(case, session.staging, session.checker.pool)
        if any(can_leave_floats(out.route, request) for out in outs):
            # The rows that judge a file must be others than those that chose its layers in floats.
            case = replace(case, setup=replace(case.setup, holds_out=True))
        routes = [replace(out.route, devices=FOR_EXPORT) for out in outs]
        session.checker.discovery.require(request.devices, request.conditions.export_device, routes)
        if request.quantize in IN_INTEGERS:
            progress.at("counting the rows")
            require_rows(request, case, outs, session.checker)
        return _Exporter(session, case, form, progress).run(outs)


class _Exporter:
    def __init__(self, session: Session, case: Case, form: FileForm, progress: Watcher) -> None:
        self._session = session
        self._case = case
        self._progress = progress
        self._results: dict[tuple[Case, Route], Checked] = {}
        self._figures: dict[tuple[Case, Route], QuantizedFile] = {}
        reference = case.backend, session.reference_of(case)
        self._done = ModelExport(session.request, form, session.checker.issues, *reference)

    def run(self, outs: Sequence[Out]) -> ModelExport:
        files, report, complete = self._done.files, self._session.report("export"), False
        case, routes = self._case, list(dict.fromkeys(out.route for out in outs))
        # A script may build other weights each time, and all the files must hold the same.
        saved = case.setup.model_file is not None
        tasks = [Task(saved and sharing(r), partial(self._delivered, r, saved)) for r in routes]
        try:
            with closing(self._session.lanes.run(tasks, case.framework)) as arrivals:
                for number, result in arrivals:
                    self._results[case, routes[number]] = result
                    for out in (out for out in outs if out.route == routes[number]):
                        figures = self._figures.get((case, out.route))
                        files.append(replace(_placed(out, result), quantized=figures))
                        state = "not written" if files[-1].size is None else "written"
                        self._progress.done(f"[{len(files)}/{len(outs)}] {out.path}: {state}")
            complete = True
        finally:
            files.sort(key=lambda file: outs.index(file.out))
            if report and files:
                for result in {file.out.route: file.result for file in files}.values():
                    report.add(public_result(result))
                report.finish(complete, files=[file.to_json() for file in files])
        if bundler := self._session.bundler:
            self._done.bundle = bundler.finish("export", self._session.checker.stack)
        # Only now, so that no file waits for advice about another.
        files[:] = (self._with_fixed_sizes(self._with_all_blockers(file)) for file in files)
        files[:] = map(self._with_another_form, files)
        if report and any(file.result.verdict.findings for file in files):
            self._explain(report)
        self._done.working = list(self._working())
        return self._done

    def _explain(self, report: ReportDirectory) -> None:
        """Gives each finding its layers and its log in the report. Nothing runs for this."""
        files, issues = self._done.files, self._done.issues
        explainer = Explainer(self._session.checker, Policy(reproduce=False, private=True))
        for number, file in enumerate(files):
            result = explainer.explained(file.result, ROUTES[file.result.route], issues)
            files[number] = replace(file, result=result)
            for cause in filter(None, result.causes):
                report.explain(public_explanation(explainer[cause]))
            report.supersede(public_result(result))
        report.finish(True, files=[file.to_json() for file in files])

    def _tried(self, case: Case, route: Route) -> Checked:
        if (case, route) not in self._results:
            self._results[case, route] = self._exported(case, route, self._session.checker)
        return self._results[case, route]

    def _delivered(self, route: Route, afresh: bool, checker: Checker) -> Checked:
        """Export one of the OUTs, and add its file to the bundle."""
        if afresh:
            # A toolchain keeps much of a large model, on which the next one's memory would pile.
            checker.pool.workers.retire_grown(MEMORY_EACH)
        result = self._exported(self._case, route, checker)
        if (bundler := self._session.bundler) and result.file:
            self._progress.doing("measuring the bounds for the bundle")
            asked = on_backend(self._with_options(route), self._case.backend)
            check = Check(self._case, asked, checker.default_device(asked))
            if why := bundler.add(reading_as_exported(check, result.file), result, checker.pool):
                self._done.not_bundled[result.file.path.suffix] = why
        return result

    def _exported(self, case: Case, route: Route, checker: Checker) -> Checked:
        session, request = self._session, self._session.request
        extension = next(name for name, (_, each) in FORMATS.items() if each == route)
        device = next((name for name in request.devices if has_device(route, name)), None)

        def judged(asked: Route, may_put_off: bool = False) -> Checked:
            with narrated(checker.pool, extension, self._progress.at):
                arguments = session.staging, device, self._progress.doing, request.accuracy
                result = checker.export(case, asked, *arguments, may_put_off)
            return result if result.verdict.findings else with_accuracy(result, request.accuracy)

        def say(text: str) -> None:
            self._progress.at(f"{extension}: {text}")

        asked = on_backend(self._with_options(route), case.backend)
        if request.quantize:
            result, self._figures[case, route] = quantized_file(
                case, asked, judged, checker, request, say
            )
        else:
            result = judged(asked)
        return result if result.verdict.status is Status.PASS else replace(result, file=None)

    def _with_options(self, route: Route) -> Route:
        return with_options([route], self._session.request.route_options)[0]

    def _with_all_blockers(self, file: Exported) -> Exported:
        new, converted = file.result.verdict.new, file.result.converted
        if converted is None or all(finding.kind is Kind.ACCURACY for finding in new):
            return file
        self._progress.doing(f"looking for the layers that block {file.out.path}")
        assert file.result.witness is not None
        backend = converted.route.backend
        case = self._case.with_probes(file.result.witness.setup.probes).on(backend)
        arguments = case, on_backend(self._with_options(file.out.route), backend), file.result
        return replace(file, result=with_all_blockers(self._session.checker, *arguments))

    def _with_fixed_sizes(self, file: Exported) -> Exported:
        """`--shape` is recommended only once it was tried."""
        verdict, interface = file.result.verdict, file.result.interface
        hopeful = verdict.status is Status.FAIL or verdict.why is Why.ONE_SIZE
        if interface is None or not hopeful or is_unfit(file.result):
            return file
        declared = {feature.number: feature.shape or () for feature in interface.inputs}
        shapes = tuple(
            (name, (declared[number][0] or 1, *fed[0][1:]))
            for number, (name, fed) in enumerate(interface.fed.items())
            if None in declared[number] and fed
        )
        if not shapes:
            return file
        self._progress.doing(f"trying {file.out.path} with fixed sizes")
        kept = tuple(each for each in self._case.setup.shapes if each[0] not in ("", *dict(shapes)))
        fixed = replace(self._case, setup=replace(self._case.setup, shapes=kept + shapes))
        try:
            return replace(file, shapes=shapes) if self._tried(fixed, file.out.route).file else file
        except InputError:
            # The samples do not split into such batches.
            return file

    def _with_another_form(self, file: Exported) -> Exported:
        """`--explicit-state`, `--from` and `--until` too are recommended only once tried."""
        verdict = file.result.verdict
        if verdict.status is not Status.FAIL or file.shapes:
            return file
        if is_unfit(file.result):
            return file
        for form in other_forms(self._done.form, self._case, file.result, self._session.checker):
            self._progress.doing(f"trying {file.out.path} with {form.flags}")
            with suppress(InputError):
                if self._tried(form.applied_to(self._case), file.out.route).file:
                    return replace(file, form=form)
        return file

    def _working(self) -> Iterator[str]:
        """The formats that conformed or, if none did, the first other one that does."""
        files = self._done.files
        if right := [each.out.export.extension for each in files if each.result.file]:
            yield from dict.fromkeys(right)
        elif any(each.blocked for each in files):
            for extension, (_, route) in FORMATS.items():
                if not self._can_write(extension):
                    continue
                if (self._case, route) not in self._results:
                    self._progress.doing(f"trying {extension} instead")
                if self._tried(self._case, route).file:
                    yield extension
                    return

    def _can_write(self, extension: str) -> bool:
        request, out = self._session.request, Out(Path(f"model{extension}"), *FORMATS[extension])
        try:
            require_options(request, [out])
            if request.quantize in IN_INTEGERS:
                require_rows(request, self._case, [out], self._session.checker)
        except InputError:
            return False
        return True


def _placed(out: Out, result: Checked) -> Exported:
    try:
        return Exported(out, result, place(result.file.path, out) if result.file else None)
    except OSError as error:
        return Exported(out, result, trouble=error.strerror or str(error))
