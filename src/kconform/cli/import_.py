"""`kconform import`: adds known issues and scripts to a report from another machine."""

from __future__ import annotations

import argparse
import contextlib

from kconform.checking.checker import Checker
from kconform.checking.explain.explainer import Policy
from kconform.checking.known.files import load_known_issues
from kconform.cli.progress import ShownProgress
from kconform.core.bundle import read_manifest
from kconform.core.errors import InputError
from kconform.core.route import Conditions
from kconform.core.text import counting, printable
from kconform.importing import Importer, issues_of_run
from kconform.processes.probe import probe
from kconform.report.directory import ReportDirectory
from kconform.report.ownership import claimed
from kconform.report.reading import read_results, read_run
from kconform.report.titles import title


def run(options: argparse.Namespace) -> int:
    manifest = read_manifest(options.bundle)
    run = read_run(options.report)
    if run.get("command") != "verify" or run.get("bundle") != manifest.id:
        raise InputError(f"{options.report} was not written by the verify.py of {options.bundle}")
    if manifest.command != "run":
        raise InputError(
            f"{options.bundle} does not hold its Keras model, so nothing can be looked into; "
            "`kconform report` draws the report's page"
        )
    if options.report_dir.resolve() == options.report.resolve():
        raise InputError(f"{options.report} would be overwritten; choose another --report-dir")
    results = [result for _, result in read_results(options.report, run, keep_lines=True)]
    stack = probe(options.python, options.software_gpu)
    issues = issues_of_run(load_known_issues(options.known), run["versions"])
    checker = Checker(stack, issues, Conditions(options.timeout))
    importer = Importer(options.bundle, manifest, checker, Policy(reproduce=not options.no_repro))
    described = {key: value for key, value in run.items() if key != "lines"}
    directory = ReportDirectory(options.report_dir, described | {"command": "import"}, issues)
    # A worker keeps the last models that it built, so each model's results go together.
    results.sort(key=lambda result: (result.case, result.route))
    with claimed(options.report_dir), contextlib.closing(checker), ShownProgress() as progress:
        for number, result in enumerate(results):
            if result.verdict.findings:
                progress.doing(f"[{number + 1}/{len(results)}] {result.case} on {result.route}")
            results[number] = result = importer.imported(result)
            for cause in filter(None, result.causes):
                directory.explain(importer.explanations[cause])
            directory.add(result)
        directory.finish(bool(run.get("complete")))
    new = sum(bool(result.verdict.new) for result in results)
    known = sum(bool(result.verdict.findings) for result in results) - new
    for cause, explanation in sorted(importer.explanations.items()):
        print(printable(f"new: {cause}: {title(explanation)}"))
    print(f"{counting(len(results), 'check')}: {new} with new findings, {known} with known ones")
    if differing := sum(result.verdict.evaluator_disagrees for result in results):
        print(f"the evaluator disagrees with Core ML in {counting(differing, 'check')}")
    print(f"report: {options.report_dir / 'index.html'}")
    return int(new > 0 or differing > 0)
