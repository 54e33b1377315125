"""Workers are killed on a timeout and replaced after a crash, and neither costs the next check."""

import contextlib
import os
import re
from types import SimpleNamespace

import pytest

from kconform.core.case import load_case
from kconform.core.errors import InternalError
from kconform.core.finding import Kind, Stage
from kconform.core.paths import CASES
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.routes import ROUTES
from kconform.worker import server

PLAIN = load_case(CASES / "dict_outputs_unsorted.py")


@pytest.fixture
def impatient(new_workers):
    return new_workers(timeout=4)


def test_a_crash_is_a_finding_with_its_stage_and_log(impatient, planted):
    result = impatient.check(PLAIN, planted("concrete", "crash"))
    [finding] = result.verdict.findings
    assert (finding.kind, finding.stage) == (Kind.CRASH, Stage.CONVERT)
    assert "SIGSEGV" in finding.detail
    assert "last words of the converter" in result.log
    assert impatient.check(PLAIN, ROUTES["concrete"]).verdict.status is Status.PASS


def test_a_crash_that_a_new_worker_does_not_repeat_is_no_finding(impatient, planted):
    for _ in range(2):
        result = impatient.check(PLAIN, planted("concrete", "crash_in_a_used_worker"))
        assert result.verdict.status is Status.PASS


def test_a_finding_that_a_new_worker_does_not_repeat_is_inconclusive(impatient, planted):
    route = planted("concrete", "wrong_in_a_used_worker")
    cases = (PLAIN, load_case(CASES / "gelu_exact.py"))
    first, second = (impatient.confirmed(case, route).verdict for case in cases)
    assert (first.status, second.status) == (Status.PASS, Status.INCONCLUSIVE)
    assert "did not repeat" in second.reason.text


def test_a_hang_is_a_timeout_and_its_process_is_gone(impatient, planted):
    result = impatient.check(PLAIN, planted("concrete", "hang"))
    [finding] = result.verdict.findings
    assert (finding.kind, finding.stage) == (Kind.TIMEOUT, Stage.RUN)
    with pytest.raises(ProcessLookupError):
        os.kill(int(re.search(r"pid (\d+)", result.log)[1]), 0)
    assert impatient.check(PLAIN, ROUTES["concrete"]).verdict.status is Status.PASS


def test_a_model_that_hangs_in_keras_is_no_fault_of_a_route(impatient, make_case):
    case = make_case("import time\ndef build():\n    time.sleep(3600)")
    for route in ("concrete", "onnx"):
        verdict = impatient.check(case, ROUTES[route]).verdict
        assert verdict.status is Status.INCONCLUSIVE
        assert verdict.reason.text.startswith("no reference")


def test_a_bug_of_our_own_is_never_a_finding(real_checker, planted):
    with pytest.raises(InternalError, match="a bug in a driver"):
        real_checker.check(PLAIN, planted("concrete", "own_bug"))


def test_telemetry_is_off_whatever_the_caller_set(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    monkeypatch.setenv("OPENVINO_TELEMETRY_OPTOUT", "0")
    with contextlib.closing(Pool(probe(), Conditions())) as pool:
        for name in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"):
            assert pool.ask("os:getenv", {"key": name}) == "1"


def test_long_work_restarts_the_timeout_often_but_not_at_every_part(monkeypatch):
    clock, sent = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(server, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(server, "_last_progress", 0.0)
    monkeypatch.setattr(server, "emit", lambda event: sent.append((event, clock.now)))
    for moment in (1.0, 1.01, 1.02, 1.1, 1.11, 2.0):
        clock.now = moment
        server.progress()
    assert sent == [("progress", 1.0), ("progress", 1.1), ("progress", 2.0)]
