"""Runs of the real suite on the stand-in of standin.py, for tests that watch or stop them."""

import json
import os
import subprocess
import sys
import time

from kconform.core.paths import ROOT
from scripts.soak.watch import Tree

#: Only so that a broken run fails its test instead of hanging it.
PATIENCE = 600
PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")
KCONFORM_RUN = (sys.executable, "-m", "kconform", "run")


def environment(temporary, **standin):
    temporary.mkdir(exist_ok=True)
    clean = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    choices = {f"STANDIN_{name.upper()}": str(value) for name, value in standin.items()}
    return clean | choices | {"TMPDIR": str(temporary), "PYTHONUNBUFFERED": "1"}


def wait_until(condition):
    until = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.3)


class Night:
    def __init__(self, folder, *args, command=PYTEST, cwd=ROOT, **standin):
        folder.mkdir(exist_ok=True)
        self.report, self.temporary, self.mark = folder / "report", folder / "tmp", folder / "mark"
        self._log = folder / "output"
        ours = (f"--report-dir={self.report}", f"--basetemp={folder / 'basetemp'}")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "-p", "standin", "--no-repro", *ours, *map(str, args)],
                cwd=cwd,
                env=environment(self.temporary, mark=self.mark, **standin),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.tree = Tree(self.process.pid)

    def until(self, condition):
        def reached():
            ended = self.process.poll() is not None
            assert condition() or not ended, self.output
            return condition()

        wait_until(reached)

    def ended(self):
        try:
            self.code = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        return self

    @property
    def output(self):
        return self._log.read_text()

    @property
    def run(self):
        return json.loads((self.report / "run.json").read_text())

    @property
    def results(self):
        lines = (self.report / "results.jsonl").read_text().splitlines()
        return sorted(map(json.loads, lines), key=check_of)


def check_of(result):
    return result["family"], result["case"], result["route"], result["device"]
