"""A death from outside or a full disk is nobody's fault, and nothing outlives a controller."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

from kconform.checking.explain.verification import verify
from kconform.core.errors import DiskFull, WorkerLost
from kconform.core.finding import Finding, Kind, Stage
from kconform.core.result import Status
from kconform.core.route import Conditions
from kconform.processes.launcher import Launcher
from kconform.processes.pool import Pool
from kconform.processes.probe import probe
from kconform.processes.supervisor import TRIES
from kconform.routes import ROUTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

#: A case that counts how often it reaches a moment, and does something there the first few times.
MORTAL = """
import os, pathlib, signal
def moment(name):
    if name == {when!r}:
        with open({tally!r}, "a") as tally:
            tally.write("x")
        if os.path.getsize({tally!r}) <= {times}:
            {action}
def build():
    moment("reference")
    x = keras.Input((3,), name="x")
    return keras.Model(x, {{"y": ops.tanh(x)}})
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def mortal(make_case, tmp_path):
    def make(when, times, action=KILL):
        tally = str(tmp_path / "tally")
        return make_case(MORTAL.format(when=when, times=times, action=action, tally=tally))

    return make


@pytest.fixture
def tries(tmp_path):
    return lambda: (tmp_path / "tally").stat().st_size


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module that new workers can import."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return lambda name, source: (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))


@pytest.fixture
def pool(module):
    """Its workers import no toolchain unless a task does."""
    with contextlib.closing(Pool(probe(), Conditions(120))) as made:
        yield made


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def parent(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def call(worker, task, **arguments):
    worker.send({"task": task, "arguments": arguments})
    assert worker.receive(120)["event"] == "started"
    return worker.receive(120)["value"]


@pytest.mark.parametrize(
    ("when", "action"),
    [
        ("reference", KILL),
        ("convert", "os.kill(os.getpid(), signal.SIGTERM)"),
        ("convert", "os.kill(os.getpid(), signal.SIGINT)"),
        ("convert", "os.kill(os.getppid(), signal.SIGKILL); signal.pause()"),
        ("convert", "os.kill(os.getppid(), signal.SIGTERM); signal.pause()"),
        ("judging", KILL),
    ],
)
def test_a_check_whose_worker_is_killed_runs_again(
    new_workers, planted, mortal, tries, when, action
):
    verdict = new_workers().check(mortal(when, 2, action), planted("concrete", "killed")).verdict
    assert (verdict.status, tries()) == (Status.PASS, 3)


@pytest.mark.parametrize(("when", "words"), [("reference", "Keras ran"), ("convert", "at convert")])
def test_a_model_that_is_killed_every_time_is_inconclusive(
    new_workers, planted, mortal, tries, when, words
):
    checker, case = new_workers(), mortal(when, 99)
    verdict = checker.confirmed(case, planted("concrete", "killed")).verdict
    assert (verdict.status, tries()) == (Status.INCONCLUSIVE, TRIES)
    assert "SIGKILL from outside" in verdict.reason.text and words in verdict.reason.text
    other = checker.check(case, ROUTES["concrete"]).verdict
    assert (other.status is Status.PASS, tries()) == (when == "convert", TRIES)


@pytest.mark.parametrize(
    ("action", "words"), [("os.abort()", "SIGABRT"), ("os._exit(7)", "status 7")]
)
def test_a_death_of_its_own_stays_a_finding(new_workers, planted, mortal, action, words):
    result = new_workers().check(mortal("convert", 99, action), planted("concrete", "killed"))
    [finding] = result.verdict.findings
    assert (finding.kind, finding.stage) == (Kind.CRASH, Stage.CONVERT)
    assert words in finding.detail


def test_a_crash_of_the_judge_that_needs_the_runtime_is_the_runtimes(new_workers, planted, mortal):
    case = mortal("judging", 99, "os.abort()")
    [finding] = new_workers().check(case, planted("concrete", "killed")).verdict.findings
    assert (finding.kind, finding.stage) == (Kind.CRASH, Stage.RUN)
    assert finding.detail == "the worker was killed by SIGABRT soon after the run"


def test_a_judge_that_crashes_alone_too_blames_no_runtime(new_workers, planted, make_case):
    case = make_case("""
        import os
        from kconform.worker.reference.sensitivity import Sensitivity

        def build():
            Sensitivity.measured = lambda *_: os.abort()
            x = keras.Input((3,), name="x")
            return keras.Model(x, {"y": ops.tanh(x)})
    """)
    verdict = new_workers().check(case, planted("concrete", "tenth_of_a_percent")).verdict
    assert verdict.status is Status.INCONCLUSIVE and not verdict.findings
    assert "the judge was killed by SIGABRT" in verdict.reason.text


def test_only_a_worker_that_has_grown_is_retired(pool, module):
    module("leaky", "kept = []\ndef keep(size): kept.append(b'x' * size)")
    first = pool.ask("os:getpid", {})
    for size, retired in ((10**6, False), (10**8, True)):
        pool.ask("leaky:keep", {"size": size})
        pool.workers.retire_grown(50 * 10**6)
        assert (pool.ask("os:getpid", {}) != first) == retired


def test_a_task_survives_kills_while_idle_importing_and_working(pool, module, tmp_path):
    module(
        "fragile",
        f"""
        import os, pathlib, signal
        def die(name, times):
            tally = pathlib.Path({str(tmp_path)!r}, name)
            with tally.open("a") as file:
                file.write("x")
            if tally.stat().st_size <= times:
                {KILL}
            return tally.stat().st_size
        die("import", {TRIES + 1})
        """,
    )
    idle = pool.ask("os:getpid", {})
    os.kill(idle, signal.SIGKILL)
    assert pool.ask("fragile:die", {"name": "twice", "times": 2}) == 3
    with pytest.raises(WorkerLost, match=f"from outside in each of {TRIES} tries"):
        pool.ask("fragile:die", {"name": "always", "times": 99})


@pytest.mark.parametrize("times", [2, 99])
@pytest.mark.parametrize("death", [KILL, "print('expected 0\\nactual   exit status -9'); exit(1)"])
def test_a_script_that_is_killed_runs_again_and_a_kill_verifies_no_crash(tmp_path, death, times):
    script = f"""import os, signal
with open({str(tmp_path / "tally")!r}, "a") as tally:
    tally.write("x")
if os.path.getsize(tally.name) <= {times}:
    {death}
print("expected exit status 0\\nactual   exit status -11")
exit(1)"""
    problem, printed, *_ = verify(script, Finding(Kind.CRASH, Stage.RUN, ""), sys.executable, 60)
    if times < TRIES:
        assert problem is None and printed.endswith("-11")
    else:
        assert "killed from outside" in problem


@pytest.mark.parametrize("fork", [True, False])
def test_a_killed_controller_leaves_no_process_and_no_folder(module, tmp_path, fork):
    note, temporary = tmp_path / "pids", tmp_path / "tmp"
    temporary.mkdir()
    module(
        "messy",
        f"""
        import ctypes, os, pathlib, subprocess, tempfile
        def work():
            tempfile.mkdtemp()
            children = [
                subprocess.Popen(["sleep", "600"], start_new_session=own).pid for own in (0, 1)
            ]
            pathlib.Path({str(note)!r}).write_text(" ".join(map(str, [os.getpid(), *children])))
            ctypes.PyDLL(None).sleep(600)
        """,
    )
    script = f"""if True:
        import sys
        from kconform.processes.supervisor import scratch_folder
        from kconform.processes.launcher import Launcher
        launcher = Launcher(sys.executable, {{}}, {fork})
        launcher.expect(["messy"])
        with scratch_folder():
            worker = launcher.start()
            worker.send({{"task": "messy:work", "arguments": {{}}}})
            sys.stdin.read()
    """
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdin=-1) as controller:
        assert eventually(lambda: note.exists() and note.read_text())
        pids = [int(word) for word in note.read_text().split()]
        ancestor = pids[0]
        while (ancestor := parent(ancestor)) != controller.pid:
            pids.append(ancestor)
        assert len(pids) == (6 if fork else 4) and len(list(temporary.iterdir())) == 2 + fork
        controller.kill()
    try:
        assert eventually(lambda: not any(map(running, pids)))
    finally:
        for pid in filter(running, pids):
            os.kill(pid, signal.SIGKILL)
    assert eventually(lambda: not list(temporary.iterdir()))


TRAITS = """
    import faulthandler, os, signal, sys, tempfile, threading
    IMPORTER, SOILED = os.getpid(), []
    tempfile.gettempdir()
    def traits():
        SOILED.append(1)
        print("in the log")
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        return {
            "forked": IMPORTER != os.getpid(),
            "soiled": len(SOILED),
            "leader": os.getsid(0) == os.getpgrp() == os.getpid(),
            "folder": tempfile.gettempdir() == os.environ["TMPDIR"],
            "environment": {k: v for k, v in os.environ.items() if k != "TMPDIR"},
            "files": len(os.listdir("/proc/self/fd")),
            "signals": [status[name] for name in ("SigBlk", "SigIgn", "SigCgt")],
            "rest": [os.getcwd(), sys.path, faulthandler.is_enabled(), threading.active_count()],
        }
"""


def test_a_forked_worker_is_as_clean_as_a_spawned_one_and_outlives_its_fork_server(module):
    module("probe", TRAITS)
    with contextlib.ExitStack() as stack:

        def start(launcher):
            worker = launcher.start()
            stack.callback(worker.kill)
            return worker

        forking, spawning = (Launcher(sys.executable, {}, fork) for fork in (True, False))
        stack.callback(forking.close)
        forking.expect(["probe"])
        expected = call(start(spawning), "probe:traits") | {"forked": True}
        first, second = start(forking), start(forking)
        assert call(first, "probe:traits") == call(second, "probe:traits") == expected
        assert first.log() == "in the log\n"
        assert len({call(each, "tempfile:gettempdir") for each in (first, second)}) == 2
        fork_server = parent(call(first, "os:getppid"))
        os.kill(fork_server, signal.SIGKILL)
        assert eventually(lambda: not Path(f"/proc/{fork_server}").exists())
        assert call(first, "probe:traits")["soiled"] == 2
        assert first.log() == "in the log\n"
        assert eventually(lambda: not forking._server.alive)
        assert call(start(forking), "probe:traits") == expected


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("import threading; threading.Thread(target=threading.Event().wait).start()", "threads"),
        ("raise OSError('broken')", "broken"),
        ("import os; os.abort()", "crashes"),
    ],
)
def test_a_fork_server_does_without_a_module_that_makes_forking_unsafe(module, source, why):
    module("probe", TRAITS)
    module("unsafe", source)
    for order, forked in ((["probe", "unsafe"], True), (["unsafe", "probe"], False)):
        with contextlib.closing(Launcher(sys.executable, {}, True)) as launcher:
            launcher.expect(order)
            worker = launcher.start()
            try:
                assert call(worker, "probe:traits")["forked"] is forked
            finally:
                worker.kill()
            assert why in launcher.unsafe["unsafe"]


def test_the_real_toolchains_are_safe_to_fork(new_workers, mortal):
    checker, case = new_workers(), mortal("never", 0)
    for _ in range(2):
        checker.pool.workers.renew()
        for route in ("litert", "onnx", "coreml", "openvino"):
            verdict = checker.check(case, ROUTES[route]).verdict
            assert verdict.aspects[Kind.VALUES] is Status.PASS
    assert [each.unsafe for each in checker.pool.workers.launchers.values() if each.unsafe] == []
    # In a worker, which has run ops, a fork server's own test finds forking unsafe.
    assert checker.pool.ask("kconform.processes.fork_server:_started_tensorflow", {})


@pytest.mark.parametrize("when", ["reference", "convert"])
def test_a_write_that_finds_no_room_is_no_finding(new_workers, planted, mortal, when):
    case = mortal(when, 99, "pathlib.Path('/dev/full').write_text('weights')")
    with pytest.raises(DiskFull, match=f"temporary folder {tempfile.gettempdir()} is full"):
        new_workers().check(case, planted("concrete", "killed"))


@pytest.mark.toolchains
def test_a_full_disk_gets_one_clear_line(write_case, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    mount = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=2m none "$0" && exec "$@"',
        small,
    ]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    case = write_case("""
        def build():
            return keras.Sequential([keras.Input((1000,)), layers.Dense(1000)])
    """)
    done = subprocess.run(
        [*mount, sys.executable, "-m", "kconform", "check", case, "--route", "saved_model"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(small)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert line.startswith(f"kconform: the disk of the temporary folder {small} is full")
