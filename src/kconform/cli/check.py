"""`kconform check`: one model on several routes."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace

from kconform.checking.options import conditions_from
from kconform.cli.model_options import exit_code, plain_console, request_from
from kconform.cli.progress import ShownProgress
from kconform.core.finding import Kind
from kconform.core.result import Result
from kconform.own_model.check_model import check_model
from kconform.own_model.summary import markdown
from kconform.own_model.terminal import show_findings, show_table
from kconform.report.step_summary import append_step_summary


def run(options: argparse.Namespace) -> int:
    request = request_from(options)
    request = replace(
        request,
        routes=options.route,
        devices=options.device,
        software_gpu=options.software_gpu,
        against=options.against,
        ignore={Kind(kind) for kind in options.ignore},
        baseline=options.baseline,
        update_baseline=options.update_baseline,
        conditions=conditions_from(options),
        policy=replace(request.policy, reproduce=not options.no_repro),
    )
    console = plain_console()

    def judged(results: Sequence[Result]) -> None:
        with progress.cleared():
            show_table(results, console)

    with ShownProgress() as progress:
        checked = check_model(request, progress, judged)
    show_findings(checked, console)
    append_step_summary(markdown(checked))
    return exit_code(checked.status)
