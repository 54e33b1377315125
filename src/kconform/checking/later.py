"""For the suite: judges a file that `export` has written on inputs that it never saw."""

from __future__ import annotations

import zlib
from dataclasses import replace

from kconform.checking.diagnosis.runner import Runner
from kconform.checking.export import RightFile, reading
from kconform.checking.search import is_worth_searching, search
from kconform.core.domain import Search
from kconform.core.finding import Kind
from kconform.core.reply import Reply
from kconform.core.result import Status
from kconform.core.route import Check

WRONG_LATER = "`export` wrote this file, and it is wrong on an input that it never saw"
_UNSEEN_ROWS = (7,)


def judged_on_later_inputs(check: Check, file: RightFile, runner: Runner) -> Reply:
    """Judge an exported file at a new batch size, and on random probes seeded by its source."""
    case = replace(check.case, setup=replace(check.case.setup, rows=_UNSEEN_ROWS))
    read = reading(replace(check, case=case), file)
    reply = runner.run(read)
    verdict = reply.verdict
    if is_worth_searching(read, reply):
        found = search(read, runner, Search(seed=1 + zlib.crc32(case.source.encode())))
        if found.findings:
            aspects = {**verdict.aspects, Kind.VALUES: Status.FAIL}
            verdict = replace(verdict, findings=found.findings, aspects=aspects, reason=None)
        elif found.doubt:
            verdict = verdict.in_doubt(found.doubt)
    return replace(reply, verdict=verdict.with_notes(WRONG_LATER) if verdict.findings else verdict)
