"""`kconform night plan` and `job`, in this repo and in any other."""

import json
import shlex
import sys

import pytest

from kconform.core.paths import ROOT
from made_reports import write_report
from scripts.environments import environments, usual_environments

OURS = f"--config={ROOT / 'stacks.toml'}"


@pytest.fixture
def plan(fresh_command, monkeypatch):
    monkeypatch.delenv("KCONFORM_GPU_RUNNER", raising=False)
    return lambda *args: json.loads(fresh_command("night", "plan", *args)[1])


def test_our_plan_has_every_usual_environment_and_one_fresh_seed(plan, monkeypatch):
    first, second = (plan(OURS, "--seed=", "--stacks=") for _ in range(2))
    assert {job["env"] for job in first["jobs"]} == set(usual_environments())
    assert all(f"--seed={first['seed']} " in job["args"] for job in first["jobs"])
    assert first["seed"] != second["seed"]
    monkeypatch.setenv("KCONFORM_GPU_RUNNER", "big")
    [job] = plan(OURS, "--stacks=gpu")["jobs"]
    assert (job["runner"], job["command"]) == ("big", "tox -e tfcuda --")


def test_every_environment_has_its_requirements():
    defined = {path.name.split(".")[0] for path in (ROOT / "requirements").iterdir()}
    assert defined - {"kconform", "hub", "micro"} == set(environments())


@pytest.mark.parametrize(
    ("args", "stacks", "words"),
    [
        ([OURS, "--stacks=gpu"], None, "$KCONFORM_GPU_RUNNER is not set"),
        ([OURS, "--stacks=tf21"], None, "the nearest are tf21"),
        (["--seed=1 -x"], None, "a whole number"),
        (["--budget=0"], None, "a positive one"),
        (["--budget=331"], None, "330 minutes at most"),
        (["--stacks=../x"], None, "keep a stack's name to"),
        ([], "format = 1\n[stacks.a]\nshard = 2", "stack a: Object contains unknown field `shard`"),
        ([], 'format = 1\n[stacks.a]\nargs = "-k \'x"', "No closing quotation"),
        ([], 'format = 1\n[stacks."a/b"]', "stacks.toml: Expected `str` matching"),
    ],
)
def test_bad_input_makes_no_plan(fresh_command, tmp_path, monkeypatch, args, stacks, words):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("KCONFORM_GPU_RUNNER", raising=False)
    if stacks:
        (tmp_path / "stacks.toml").write_text(stacks)
    code, _, err = fresh_command("night", "plan", "night", *args)
    assert code == 2 and words in err and not (tmp_path / "night").exists()


def test_a_job_gets_its_shard_and_its_baseline_and_its_code_is_recorded(
    plan, fresh_command, tmp_path
):
    script = "import sys; print(*sys.argv[1:], sep=chr(10)); sys.exit(3)"
    command = json.dumps(shlex.join([sys.executable, "-c", script, "{env}"]))
    (tmp_path / "stacks.toml").write_text(
        f"format = 1\n[stacks.old]\nshards = 2\ncommand = {command}"
    )
    folder = tmp_path.resolve() / "a night"
    write_report(folder / "next" / "old", [])
    plan(folder, "--seed=7")
    code, out, _ = fresh_command("night", "job", "a night", "old-2", "-k", "slices")
    args = out.splitlines()
    assert (code, args[0], args[-2:]) == (0, "old", ["-k", "slices"])
    assert {"--shard=2/2", "--seed=7", f"--replay={folder / 'baseline' / 'old'}"} <= set(args)
    assert (folder / "jobs" / "old-2" / "exit-code").read_text() == "3\n"
    assert "the nearest are old-" in fresh_command("night", "job", folder, "old-3")[2]


def test_a_whole_night_needs_no_file_and_an_error_stays_red(fresh_command, tmp_path, monkeypatch):
    def night(**variables):
        with monkeypatch.context() as patch:
            for name, value in {"STANDIN_WRONG": "^argmax_plain concrete", **variables}.items():
                patch.setenv(name, value)
            for name in ("PYTEST_XDIST_WORKER", "PYTEST_CURRENT_TEST"):
                patch.delenv(name, raising=False)
            fresh_command("night", "plan", "night")
            tests = "-k", "test_pinned_case and (argmax_plain or gelu_exact)"
            routes = "--route=concrete", "--route=onnx"
            suite = "-pstandin", "--no-repro", "-n0", "suites/test_pinned.py", *tests, *routes
            fresh_command("night", "job", "night", "default-1", *suite)
            return fresh_command("night", "conclude", "night")[:2]

    assert [night()[0] for _ in range(2)] == [1, 0]
    code, out = night(STANDIN_RAISE=" onnx ")
    assert code == 1 and "default no longer judges 2 checks on onnx/cpu" in out
    for name in ("results.jsonl", "index.html"):
        assert "ImportError: planted" in (tmp_path / "night" / "report" / name).read_text()
    assert (
        "<title>✗ partial run: 2 test errors and"
        in (tmp_path / "night/report/index.html").read_text()
    )
