import json
import shutil

import pytest

from kconform.report.replay import write_failures
from made_reports import failure, write_report

STACKS = "format = 1\n[stacks]\nlatest = { shards = 2 }\ntff = {}\n"


class Nights:
    """Plays one night after another in one folder, through the commands."""

    def __init__(self, command, folder):
        self.command, self.folder = command, folder
        folder.mkdir()
        (folder / "stacks.toml").write_text(STACKS)

    def __call__(self, jobs, then=None, plan=(), **runs):
        """Gives the exit code and what was printed. `then` may change the jobs' folders."""
        config = f"--config={self.folder / 'stacks.toml'}"
        seed = json.loads(self.command("night", "plan", self.folder, config, *plan)[1])["seed"]
        for name in ("last jobs", "report"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        if (self.folder / "jobs").exists():
            (self.folder / "jobs").rename(self.folder / "last jobs")
        for name, results in jobs.items():
            stack, shard = name.split("-")
            run = {"stack": stack, "shard": [int(shard), 1 + (stack == "latest")], "seed": seed}
            run |= runs.get(name.replace("-", "_"), {})
            failed = [result for result in results if result.verdict.new]
            code = run.pop("code", int(bool(failed)))
            folder = write_report(self.folder / "jobs" / name, results, **run)
            write_failures(folder, map(failure, failed))
            (folder / "exit-code").write_text(f"{code}\n")
        if then:
            then(self.folder / "jobs")
        return self.command("night", "conclude", self.folder)[:2]

    def accept(self, *stacks):
        return self.command("night", "accept", self.folder, *stacks)[:2]


@pytest.fixture
def new_nights(fresh_command, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    return lambda name="a night": Nights(fresh_command, tmp_path / name)


@pytest.fixture
def night(new_nights):
    return new_nights()
