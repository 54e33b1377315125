"""A pytest plugin with which the real suite runs on real workers, but without any toolchain.

Each of these variables is a pattern, and acts on the checks whose "NAME ROUTE SOURCE" has it:
STANDIN_WRONG gives wrong values, STANDIN_UNSURE no verdict, STANDIN_RAISE an error of kconform's
own, STANDIN_HANG never answers, and STANDIN_DIE ends the pytest process that asks, once, leaving
the file STANDIN_MARK. A hang leaves that file too. STANDIN_SLOW takes its time, asleep.
"""

import os
import re
import signal
import tempfile
import time
from pathlib import Path


def _matches(variable, text):
    return variable in os.environ and re.search(os.environ[variable], text)


def is_wrong(text):
    """In the worker."""
    if _matches("STANDIN_HANG", text):
        Path(os.environ["STANDIN_MARK"]).touch()
        time.sleep(3600)
    if _matches("STANDIN_SLOW", text):
        time.sleep(0.1)
    if _matches("STANDIN_RAISE", text):
        raise ImportError("planted")
    with tempfile.TemporaryFile() as export:
        export.write(bytes(100_000))
    return bool(_matches("STANDIN_WRONG", text))


def pytest_configure():
    from kconform.core.finding import Finding, Kind, Stage
    from kconform.core.reply import Lookup, Reply
    from kconform.core.result import Status, Verdict
    from kconform.plugin import budget
    from kconform.processes.pool import Pool

    def run(pool, check, record=False):
        text = f"{check.case.name} {check.route.name} {check.case.source}"
        if _matches("STANDIN_DIE", text) and not Path(os.environ["STANDIN_MARK"]).exists():
            Path(os.environ["STANDIN_MARK"]).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if pool.ask("standin:is_wrong", {"text": text}):
            finding = Finding(Kind.VALUES, Stage.COMPARE, "y[0]: expected 1, got 2")
            return Reply(Verdict((finding,), {Kind.VALUES: Status.FAIL}))
        status = Status.INCONCLUSIVE if _matches("STANDIN_UNSURE", text) else Status.PASS
        return Reply(Verdict(aspects={Kind.VALUES: status}))

    Pool.run = run
    # There is no trace in which to find the ops of a known issue.
    Pool.locate = lambda *_: Lookup()
    budget.GRACE_SECONDS = float(os.environ.get("STANDIN_GRACE", budget.GRACE_SECONDS))
