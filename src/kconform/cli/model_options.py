"""What `check` and `export` share: the request that their options make, and their exit code."""

from __future__ import annotations

import argparse

from rich.console import Console

from kconform.checking.explain.explainer import Policy
from kconform.checking.options import route_options_from
from kconform.core.fitness import Limits
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.own_model.request import Request


def request_from(options: argparse.Namespace) -> Request:
    return Request(
        model=options.model,
        conditions=Conditions(options.timeout, options.export_device),
        backend=options.backend,
        inputs=options.inputs,
        shapes=tuple(options.shape),
        ranges=tuple(options.range),
        custom=options.custom,
        allow_code=options.allow_code,
        random_weights=options.random_weights,
        atol=options.atol,
        rtol=options.rtol,
        quantize=options.quantize,
        accuracy=Limits(options.min_agreement, options.max_error),
        options=route_options_from(options),
        python=options.python,
        known=options.known,
        report_dir=options.report_dir,
        bundle=options.bundle,
        policy=Policy(private=not options.include_data),
    )


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False)


def exit_code(status: Status) -> int:
    if status is Status.INCONCLUSIVE:
        plain_console(stderr=True).print("kconform: nothing could be judged")
        return 2
    return int(status is Status.FAIL)
