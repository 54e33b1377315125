"""`kconform check`: one model on several routes."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from kconform.checking.explain.explainer import Policy
from kconform.checking.options import conditions_from, route_options_from
from kconform.core.finding import Kind
from kconform.core.result import Status
from kconform.own_model.check_model import Request, check_model
from kconform.own_model.terminal import show


def run(options: argparse.Namespace) -> int:
    request = Request(
        model=options.model,
        routes=options.route,
        devices=options.device,
        inputs=options.inputs,
        against=options.against,
        shapes=tuple(options.shape),
        custom=options.custom,
        ignore={Kind(kind) for kind in options.ignore},
        allow_code=options.allow_code,
        random_weights=options.random_weights,
        conditions=conditions_from(options),
        options=route_options_from(options),
        python=options.python,
        known=options.known,
        report_dir=options.report_dir,
        policy=Policy(reproduce=not options.no_repro, private=not options.include_data),
    )
    errors = Console(stderr=True, highlight=False, markup=False)
    with _progress(errors) as progress:
        checked = check_model(request, progress)
    show(checked, Console(highlight=False, markup=False, emoji=False))
    if checked.status is Status.INCONCLUSIVE:
        errors.print("kconform: nothing could be judged")
        return 2
    return int(checked.status is Status.FAIL)


@contextlib.contextmanager
def _progress(console: Console) -> Iterator[Callable[[str], None]]:
    if console.is_terminal:
        with console.status("starting") as status:
            yield lambda text: status.update(Text(text))
        return
    # In a log, lines begin once the model has loaded, so that bad input gets its one line alone.
    held: list[str] = []

    def report(text: str) -> None:
        if text.startswith(("[1/", "reading")):
            held.append(text)
            return
        while held:
            console.print(held.pop(0))
        console.print(text)

    yield report
