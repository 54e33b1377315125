"""A route that listens gets a private network, or a refusal, and leaves no process behind."""

import contextlib
import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from kconform.checking.checker import Checker
from kconform.checking.explain.script import script
from kconform.checking.explain.verification import verify
from kconform.core.case import Case, load_case
from kconform.core.errors import InputError
from kconform.core.paths import CASES
from kconform.core.recipe import Recipe, RecordedStep
from kconform.core.reply import Reply
from kconform.core.route import Conditions
from kconform.core.stack import Stack
from kconform.processes import isolation
from kconform.routes import ROUTES
from made_reports import raised

PLAIN = load_case(CASES / "dict_outputs_unsorted.py")
LISTENER = replace(ROUTES["concrete"], driver="planted:listener", listens=True)
needs_namespaces = pytest.mark.skipif(bool(isolation.obstacle()), reason="no private network here")

#: Leaves a listening child in a session of its own, but never in the machine's own network.
CHILD = """
import os, socket, subprocess, sys
def listen():
    network = os.readlink("/proc/self/ns/net")
    assert network != os.environ["OUTER_NETWORK"]
    serve = "import socket, time; s = socket.create_server(('', 4000)); print(); time.sleep(600)"
    child = subprocess.Popen([sys.executable, "-uc", serve], stdout=-1, start_new_session={own})
    child.stdout.readline()
    socket.create_connection(("127.0.0.1", 4000)).close()
    return network
"""


@pytest.fixture(autouse=True)
def outer_network(monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("OUTER_NETWORK", str(Path("/proc/self/ns/net").readlink()))


@pytest.fixture
def forbidding(tmp_path):
    """A PATH on which `unshare` fails, as it does where user namespaces are off."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/unshare").write_text("#!/bin/sh\necho 'unshare: not permitted' >&2\nexit 1\n")
    (tmp_path / "bin/unshare").chmod(0o755)
    return f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"


def inhabitants(network):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str((process / "ns/net").readlink()) == network:
                found.append(process.name)
    return found


def dwindles(network, count):
    for _ in range(1200):
        if len(inhabitants(network)) <= count:
            return True
        time.sleep(0.05)
    return False


@contextlib.contextmanager
def around(command, **environment):
    """Runs a command in a private network that outlasts it, so what it leaves can be counted.

    Two processes keep that network: `unshare` and its `cat`.
    """
    shell = ["sh", "-c", '"$@" </dev/null 2>&1; echo "status $?"; exec cat', "sh", *command]
    with subprocess.Popen(
        [*isolation.WRAPPER, *shell], stdin=-1, stdout=-1, text=True, env=os.environ | environment
    ) as outer:
        try:
            lines = [outer.stdout.readline()]
            while lines[-1] and not lines[-1].startswith("status"):
                lines.append(outer.stdout.readline())
            yield "".join(lines), str(Path(f"/proc/{outer.pid}/ns/net").readlink())
        finally:
            outer.kill()


@needs_namespaces
def test_a_route_that_listens_runs_in_a_private_network_that_ends_with_it(real_checker):
    with contextlib.closing(Checker(real_checker.stack, [], Conditions(120))) as checker:
        [finding] = checker.check(PLAIN, LISTENER).verdict.findings
        network = re.search(r"net:\[\d+\]", finding.detail)[0]
        assert len(inhabitants(network)) == 4
    assert dwindles(network, 0)


def test_without_a_private_network_it_is_refused(real_checker, forbidding, monkeypatch):
    monkeypatch.setenv("PATH", forbidding)
    monkeypatch.setattr(isolation, "obstacle", isolation.obstacle.__wrapped__)
    refusal = r"no private network \(unshare: not permitted\); --allow-listening"
    with pytest.raises(InputError, match=refusal):
        real_checker.discovery.require([], "cpu", [LISTENER])
    with pytest.raises(InputError, match=refusal):
        real_checker.check(PLAIN, LISTENER)
    real_checker.discovery.require([], "cpu", [replace(LISTENER, needs=("absent",))])


@needs_namespaces
@pytest.mark.parametrize("private", [True, False])
@pytest.mark.parametrize("end", ["pool.close()", "os.kill(os.getpid(), 9)"])
def test_no_listener_outlives_its_controller(tmp_path, forbidding, private, end):
    (tmp_path / "child.py").write_text(CHILD.format(own=True))
    controller = f"""if True:
        import os, sys
        from kconform.processes.pool import Conditions, Pool, WorkerKind
        from kconform.core.stack import Stack
        pool = Pool(Stack(sys.executable, {{}}), Conditions(120, allow_listening=True))
        [attempt] = pool._persist(WorkerKind(2, False, listens=True), "child:listen", {{}})
        print(attempt.answer["value"], flush=True)
        {end}
    """
    path = os.environ["PATH"] if private else forbidding
    command = ["env", f"PATH={path}", sys.executable, "-c", controller]
    with around(command, PYTHONPATH=str(tmp_path), TMPDIR=str(tmp_path)) as (output, outer):
        network = output.split()[0]
        assert network.startswith("net:") and (network != outer) is private, output
        assert dwindles(outer, 2) and dwindles(network, 0 if private else 2)
    assert list(tmp_path.glob("kconform-*")) == []


@pytest.fixture
def repro(tmp_path):
    """The script of a finding on a route that listens."""
    source = CHILD.format(own=False) + "def build():\n    pass\n"
    outcome = Reply(recipe=Recipe([RecordedStep("port", "raise KeyError('heard on ' + listen())")]))
    [finding] = raised("KeyError: 'heard on' [in run]").findings
    text = script(Case("case", source), LISTENER, "cpu", outcome, finding, 60, Stack("python", {}))
    (tmp_path / "repro.py").write_text(text)
    return text, finding


@needs_namespaces
def test_a_script_makes_its_own_private_network(repro):
    assert verify(*repro, sys.executable, 60)[0] is None


def test_a_script_opens_no_port_unasked(repro, forbidding, monkeypatch):
    monkeypatch.setenv("PATH", forbidding)
    assert "needs a private network" in verify(*repro, sys.executable, 60)[0]


@needs_namespaces
def test_a_script_that_may_listen_leaves_nothing(repro, forbidding, tmp_path):
    command = ["env", f"PATH={forbidding}", sys.executable, tmp_path / "repro.py"]
    with around([*command, "--allow-listening"]) as (output, outer):
        assert f"heard on {outer}" in output and output.endswith("status 1\n")
        assert dwindles(outer, 2)
