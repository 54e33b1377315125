"""`kconform check`: one model on several routes."""

from __future__ import annotations

import argparse
from dataclasses import replace

from kconform.checking.explain.explainer import Policy
from kconform.checking.options import conditions_from
from kconform.cli.model_options import exit_code, plain_console, progress, request_from
from kconform.core.finding import Kind
from kconform.own_model.check_model import check_model
from kconform.own_model.terminal import show


def run(options: argparse.Namespace) -> int:
    request = replace(
        request_from(options),
        routes=options.route,
        devices=options.device,
        software_gpu=options.software_gpu,
        against=options.against,
        ignore={Kind(kind) for kind in options.ignore},
        conditions=conditions_from(options),
        policy=Policy(reproduce=not options.no_repro, private=not options.include_data),
    )
    with progress() as report:
        checked = check_model(request, report)
    show(checked, plain_console())
    return exit_code(checked.status)
