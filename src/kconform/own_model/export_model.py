"""Exports one model of the user's. Both `kconform export` and the Python API come here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from kconform.checking.checker import Checked, Checker
from kconform.checking.explain.blockers import with_all_blockers
from kconform.checking.explain.explainer import Explainer, Policy
from kconform.checking.export import exported_case
from kconform.checking.known.issue import KnownIssue
from kconform.checking.lanes import Task, sharing
from kconform.checking.narration import narrated
from kconform.core.case import Case
from kconform.core.errors import InputError, WorkerLost
from kconform.core.finding import Kind
from kconform.core.options import CALIBRATED
from kconform.core.reason import Why
from kconform.core.result import Status
from kconform.core.route import Route
from kconform.core.toolchain import Export
from kconform.own_model.accuracy import with_accuracy
from kconform.own_model.files.outs import FORMATS, Out, outs_from, place
from kconform.own_model.forms import FileForm, other_forms
from kconform.own_model.privacy import public_explanation, public_result
from kconform.own_model.progress import Watcher
from kconform.own_model.request import Request, Session, Shapes, opened
from kconform.processes.capacity import MEMORY_EACH
from kconform.report.directory import ReportDirectory
from kconform.toolchains.routes import with_options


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

    @property
    def blocked(self) -> bool:
        """Whether something is in the way, as against nothing having been judged."""
        verdict = self.result.verdict
        unnamed = verdict.why is Why.CANNOT_NAME
        return verdict.status is Status.FAIL or unnamed or self.trouble is not None

    def to_json(self) -> dict[str, object]:
        verdict = public_result(self.result).verdict
        why = self.trouble
        if why is None and verdict.reason and not verdict.findings:
            why = verdict.reason.text
        return {"name": self.out.path.name, "size": self.size, "why": why}


@dataclass
class ModelExport:
    request: Request
    form: FileForm
    issues: Mapping[str, KnownIssue]
    files: list[Exported] = field(default_factory=list)
    #: The extensions of the formats that were tried with this model, and conformed.
    working: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        """INCONCLUSIVE if no file could even be judged."""
        if all(each.size is not None for each in self.files):
            return Status.PASS
        judged = any(each.size is not None or each.blocked for each in self.files)
        return Status.FAIL if judged else Status.INCONCLUSIVE


def export_model(
    request: Request, paths: Sequence[Path], progress: Watcher, form: FileForm
) -> ModelExport:
    outs = outs_from(paths, request.files)
    for out in outs if request.quantize else ():
        if request.quantize not in out.export.modes:
            choices = " or ".join(out.export.modes)
            raise InputError(f"for {out.path}, --quantize takes {choices}, not {request.quantize}")
    with opened(request) as session:
        case = form.applied_to(session.case())
        calibrates = any(_calibrates(request, out.export) for out in outs)
        if calibrates and not _has_samples(case, session.checker):
            raise InputError(
                f"--quantize {request.quantize} calibrates on samples, and made-up ones would "
                "spoil the file; give --inputs with real ones, or use --quantize dynamic"
            )
        session.checker.discovery.require((), request.conditions.export_device, ())
        return _Exporter(session, case, form, progress).run(outs)


def _calibrates(request: Request, export: Export) -> bool:
    return export.calibrates and request.quantize in CALIBRATED


def _has_samples(case: Case, checker: Checker) -> bool:
    """Return whether the user gave inputs. Only the loaded module knows if it has `inputs()`."""
    if case.setup.inputs or case.setup.model_file:
        return bool(case.setup.inputs)
    task = "kconform.worker.check:has_given_inputs"
    try:
        return bool(checker.pool.ask(task, {"case": exported_case(case).to_json()}, case.keras))
    except WorkerLost as how:
        raise InputError(f"{case.path}: while it built the model, the worker {how}") from None


class _Exporter:
    def __init__(self, session: Session, case: Case, form: FileForm, progress: Watcher) -> None:
        self._session = session
        self._case = case
        self._progress = progress
        self._results: dict[tuple[Case, Route], Checked] = {}
        self._done = ModelExport(session.request, form, session.checker.issues)

    def run(self, outs: Sequence[Out]) -> ModelExport:
        files, report, complete = self._done.files, self._session.report("export"), False
        case, routes = self._case, list(dict.fromkeys(out.route for out in outs))
        # A script may build other weights each time, and all the files must hold the same.
        saved = case.setup.model_file is not None
        work = self._exported_afresh if saved else self._exported
        tasks = [Task(saved and sharing(r), partial(work, case, r)) for r in routes]
        try:
            with closing(self._session.lanes.run(tasks, case.keras)) as arrivals:
                for number, result in arrivals:
                    self._results[case, routes[number]] = result
                    for out in (out for out in outs if out.route == routes[number]):
                        files.append(_placed(out, result))
                        state = "not written" if files[-1].size is None else "written"
                        self._progress.done(f"[{len(files)}/{len(outs)}] {out.path}: {state}")
            complete = True
        finally:
            files.sort(key=lambda file: outs.index(file.out))
            if report and files:
                for result in {file.out.route: file.result for file in files}.values():
                    report.add(public_result(result))
                report.finish(complete, files=[file.to_json() for file in files])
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
            result = explainer.explained(file.result, file.out.route, issues)
            files[number] = replace(file, result=result)
            for cause in filter(None, result.causes):
                report.explain(public_explanation(explainer[cause]))
            report.supersede(public_result(result))
        report.finish(True, files=[file.to_json() for file in files])

    def _tried(self, case: Case, route: Route) -> Checked:
        if (case, route) not in self._results:
            self._results[case, route] = self._exported(case, route, self._session.checker)
        return self._results[case, route]

    def _exported_afresh(self, case: Case, route: Route, checker: Checker) -> Checked:
        """A toolchain keeps much of a large model, on which the next one's memory would pile."""
        checker.pool.workers.retire_grown(MEMORY_EACH)
        return self._exported(case, route, checker)

    def _exported(self, case: Case, route: Route, checker: Checker) -> Checked:
        session = self._session
        extension = next(name for name, (_, each) in FORMATS.items() if each == route)
        with narrated(checker.pool, extension, self._progress.at):
            result = checker.export(
                case, self._with_options(route), session.staging, progress=self._progress.doing
            )
        if not result.verdict.findings:
            result = with_accuracy(result, session.request.accuracy)
        return result if result.verdict.status is Status.PASS else replace(result, file=None)

    def _with_options(self, route: Route) -> Route:
        return with_options([route], self._session.request.route_options)[0]

    def _with_all_blockers(self, file: Exported) -> Exported:
        if all(finding.kind is Kind.ACCURACY for finding in file.result.verdict.new):
            return file
        self._progress.doing(f"looking for the layers that block {file.out.path}")
        assert file.result.witness is not None
        case = self._case.with_probes(file.result.witness.setup.probes)
        arguments = case, self._with_options(file.out.route), file.result
        return replace(file, result=with_all_blockers(self._session.checker, *arguments))

    def _with_fixed_sizes(self, file: Exported) -> Exported:
        """`--shape` is recommended only once it was tried."""
        verdict, interface = file.result.verdict, file.result.interface
        hopeful = verdict.status is Status.FAIL or verdict.why is Why.ONE_SIZE
        if interface is None or not hopeful or verdict.aspects.get(Kind.ACCURACY) is Status.FAIL:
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
        if verdict.aspects.get(Kind.ACCURACY) is Status.FAIL:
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
            for extension, (export, route) in FORMATS.items():
                if not self._can_write(export):
                    continue
                if (self._case, route) not in self._results:
                    self._progress.doing(f"trying {extension} instead")
                if self._tried(self._case, route).file:
                    yield extension
                    return

    def _can_write(self, export: Export) -> bool:
        request = self._session.request
        if request.quantize not in (None, *export.modes):
            return False
        return not _calibrates(request, export) or _has_samples(self._case, self._session.checker)


def _placed(out: Out, result: Checked) -> Exported:
    try:
        return Exported(out, result, place(result.file.path, out) if result.file else None)
    except OSError as error:
        return Exported(out, result, trouble=error.strerror or str(error))
