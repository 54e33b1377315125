"""Saves the tests' subprocesses the import of the toolchains, which costs more than their work.

The test session lends its fork servers over a socket. A run of pytest that loads this module with
`-p warm` forks its workers from those, and `run_script` runs a script in such a worker.
"""

import contextlib
import io
import json
import os
import re
import runpy
import socket
import subprocess
import sys
import threading
import traceback
from pathlib import Path

SOCKET_VARIABLE = "KCONFORM_TESTS_FORK_SOCKET"
#: A script with one of these words needs an interpreter that has not imported TensorFlow.
NEEDS_A_NEW_INTERPRETER = re.compile("TF_USE_LEGACY_KERAS|multiprocessing|VK_|disable_eager")


@contextlib.contextmanager
def lending(workers, path):
    """In the test session: forks a worker for each request that comes to the socket."""
    from kconform.processes.workers import WorkerKind

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    request, [control], _, _ = socket.recv_fds(connection, 1 << 16, 1)
                    keras, modules = json.loads(request)
                    launcher = workers.launcher(WorkerKind(keras, False))
                    launcher.expect(["tensorflow", *modules])
                    with socket.socket(fileno=control) as theirs, launcher._lock:
                        launcher._prepared().fork(theirs)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield {SOCKET_VARIABLE: str(path)}
        listener.shutdown(socket.SHUT_RDWR)


class BorrowedLauncher:
    def __init__(self, keras):
        self._keras, self._modules = keras, {}

    def expect(self, modules):
        self._modules |= dict.fromkeys(modules)

    def start(self):
        from kconform.processes.worker_process import WorkerProcess

        return WorkerProcess(sys.executable, {}, fork=self._fork)

    def _fork(self, control):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(os.environ[SOCKET_VARIABLE])
            request = json.dumps([self._keras, list(self._modules)]).encode()
            socket.send_fds(connection, [request], [control.fileno()])
            # It closes once the imports are done.
            connection.recv(1)

    def close(self):
        pass


def pytest_configure():
    """In the subprocess."""
    from kconform.checking.explain import verification
    from kconform.core.route import Conditions
    from kconform.processes.pool import Pool
    from kconform.processes.probe import probe
    from kconform.processes.workers import WorkerKind, Workers

    own = Workers.launcher

    def launcher(workers, kind):
        if kind == WorkerKind(kind.keras, False) and not workers.stack.software_gpu:
            workers.launchers.setdefault(kind, BorrowedLauncher(kind.keras))
        return own(workers, kind)

    def python(folder, *args):
        with contextlib.closing(Pool(probe(), Conditions())) as pool:
            return run_script(pool, folder, *args)

    if SOCKET_VARIABLE in os.environ:
        Workers.launcher = launcher
        verification._run = verifying(python)


def verifying(python):
    """Return a replacement for `verification._run` that gives most scripts to `python`."""
    from kconform.checking.explain.verification import _run as in_a_new_interpreter

    def run(folder, command, timeout):
        if NEEDS_A_NEW_INTERPRETER.search((folder / "repro.py").read_text()):
            return in_a_new_interpreter(folder, command, timeout)
        return python(folder, *command[1:])

    return run


def run_script(pool, folder, *args, env=None):
    """Like `python ARGS` in that folder, but in a new worker."""
    pool.start()
    arguments = {"folder": str(folder), "args": list(map(str, args)), "env": env or {}}
    return subprocess.CompletedProcess(args, *pool.ask("warm:as_main", arguments, throwaway=True))


def run_pytest(pool, args, env):
    """Like `python ARGS` in the clone with just this environment, in a new worker of the pool."""
    arguments = {"args": list(map(str, args)), "env": env}
    return subprocess.CompletedProcess(args, *pool.ask("warm:as_pytest", arguments, throwaway=True))


def as_pytest(args, env):
    from kconform.core.paths import ROOT

    os.environ.clear()
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    # The plugins were imported before pytest could rewrite their asserts.
    options = {"PYTEST_ADDOPTS": "-Wignore::pytest.PytestAssertRewriteWarning"}
    return as_main(ROOT, args, env | options)


def as_main(folder, args, env):
    """In the worker. Gives the exit status, the output and the errors."""
    os.chdir(folder)
    os.environ.update(env)
    sys.argv, status = args, 0
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            if args[0] == "-m":
                sys.argv = args[1:]
                runpy.run_module(args[1], run_name="__main__", alter_sys=True)
            else:
                sys.path.insert(0, str(Path(args[0]).absolute().parent))
                runpy.run_path(args[0], run_name="__main__")
        except SystemExit as end:
            status = int(end.code or 0)
        except Exception:
            traceback.print_exc()
            status = 1
    return status, out.getvalue(), err.getvalue()
