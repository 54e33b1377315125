"""What `check` and `export` share: the request that their options make, and their progress."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from kconform.checking.options import route_options_from
from kconform.core.fitness import Limits
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.core.text import printable
from kconform.own_model.request import Request


def request_from(options: argparse.Namespace) -> Request:
    return Request(
        model=options.model,
        conditions=Conditions(options.timeout, options.export_device),
        inputs=options.inputs,
        shapes=tuple(options.shape),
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
    )


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, highlight=False, markup=False, emoji=False)


def exit_code(status: Status) -> int:
    if status is Status.INCONCLUSIVE:
        plain_console(stderr=True).print("kconform: nothing could be judged")
        return 2
    return int(status is Status.FAIL)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    console = plain_console(stderr=True)
    if console.is_terminal:
        with console.status("starting") as status:
            yield lambda text: status.update(Text(printable(text)))
        return
    # In a log, lines begin once the model has loaded, so that bad input gets its one line alone.
    held: list[str] = []

    def report(text: str) -> None:
        held.append(printable(text))
        while held and not text.startswith(("[1/", "reading")):
            console.print(held.pop(0), soft_wrap=True)

    yield report
