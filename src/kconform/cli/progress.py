"""Shows the progress of `check`, `export` and `import` on stderr."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from kconform.cli.model_options import plain_console
from kconform.core.text import printable
from kconform.own_model.progress import Watcher

#: When stderr is not a terminal, the current activity is printed this often.
SECONDS_BETWEEN_SIGNS = 30.0


class ShownProgress(Watcher):
    """Shows the verdicts so far: above a spinner in a terminal, and as plain lines in a log."""

    def __init__(self) -> None:
        self._console = plain_console(stderr=True)
        self._verdicts: list[Text] = []
        self._spinner = Spinner("dots", "working")
        self._live: Live | None = None
        self._quiet = True
        self._text = "reading the model"
        self._start = time.monotonic()
        self._ended = threading.Event()

    def __enter__(self) -> ShownProgress:
        if self._console.is_terminal:
            self._live = Live(console=self._console, transient=True, get_renderable=self._screen)
            self._live.start()
        else:
            self._ended = threading.Event()
            threading.Thread(target=self._give_signs, args=[self._ended], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._live:
            self._live.stop()

    @contextlib.contextmanager
    def cleared(self) -> Iterator[None]:
        """Remove the verdicts and pause the display, so that the block can print in their place."""
        self.__exit__()
        self._verdicts.clear()
        yield
        self.__enter__()

    def doing(self, text: str) -> None:
        self.at(text)
        self._log(text)

    def at(self, text: str) -> None:
        self._text = printable(text)
        self._spinner.update(text=Text(self._text))

    def done(self, text: str) -> None:
        self._verdicts.append(Text(printable(text)))
        # Logging starts with the first verdict, so that bad input prints nothing but its error.
        self._quiet = False
        self._log(text)

    def _give_signs(self, ended: threading.Event) -> None:
        while not ended.wait(SECONDS_BETWEEN_SIGNS):
            seconds = time.monotonic() - self._start
            self._console.print(f"after {seconds:.0f} s: {self._text}", soft_wrap=True)

    def _screen(self) -> Group:
        return Group(*self._verdicts, self._spinner)

    def _log(self, text: str) -> None:
        if not (self._quiet or self._console.is_terminal):
            self._console.print(printable(text), soft_wrap=True)
