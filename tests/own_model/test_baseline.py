"""`check --baseline`: only what a team has not accepted fails."""

import json
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

import kconform
from kconform.core.errors import InputError
from kconform.core.paths import ROOT
from kconform.own_model.baseline import Baseline, Names, compare
from kconform.own_model.baseline_file import read_baseline, write_baseline
from made_reports import SKIPPED, check, misnamed, passed, raised, remedied, unsure, wrong

GATE = """
def model(bucket, name="bucket"):
    x, n = keras.Input((6,), name="x"), keras.Input((2,), dtype="int32", name="n")
    score = layers.Dense(2)(layers.Dense(8, "gelu", name="hidden")(x))
    return keras.Model([x, n], {"score": score, name: bucket(n)})

def v1():
    return model(lambda n: n + 1)

def retrained():
    keras.utils.set_random_seed(5)
    layers.Dense(1)
    return v1()

def v2():
    return model(lambda n: ops.floor_divide(n - 2, 3))

def other():
    return model(lambda n: n + 1, "count")
"""
NAMES = Names(("x",), ("y",))


def in_layers(*layers, verdict=None):
    verdict = verdict or wrong(known="k")
    return replace(verdict, findings=(replace(verdict.findings[0], layers=layers),))


def compared(before, now):
    old, new = ([check("model", each)] if each else [] for each in (before, now))
    return compare(Baseline.of(NAMES, old, ()), Baseline.of(NAMES, new, ()), new, ())


def test_a_division_behind_an_accepted_refusal_is_news(command, write_case, tmp_path, monkeypatch):
    def checked(version, *args):
        options = "--route=onnx", "--no-repro", f"--report-dir={version}", *args
        return command("check", f"{write_case(GATE)}:{version}", *options)

    assert "--update-baseline writes it" in checked("v1", "--baseline=b.json")[2]
    assert checked("v1", "--baseline=b.json", "--update-baseline")[0] == 0
    text = Path("b.json").read_text()
    assert len(text.splitlines()) < 12
    assert checked("retrained", "--baseline=b.json", "--update-baseline")[0] == 0
    assert Path("b.json").read_text() == text
    assert checked("v1", "--baseline=b.json")[0] == 0

    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    code, out, _ = checked("v2", "--baseline=b.json")
    division = "onnx/cpu: values, onnx-floor-divide-truncates, in floor_divide (ops.floor_divide)"
    assert code == 1 and f"  new: {division}\n" in out
    assert "onnx-floor-divide-truncates" in (tmp_path / "summary.md").read_text()
    code, out, _ = command("diff", "v1", "v2")
    assert code == 1 and "onnx-floor-divide-truncates" in out
    assert "1 fixed" in command("diff", "v2", "v1")[1]

    code, _, err = checked("other", "--baseline=b.json")
    assert code == 2 and "b.json is for another model, (n, x) -> (bucket, score)" in err

    checked("v2", "--baseline=b.json", "--update-baseline")
    report = kconform.check(f"{write_case(GATE)}:v1", routes="onnx", baseline="b.json")
    assert report.conforms and report.findings and (report.new, report.fixed) == ((), (division,))


def test_the_action_runs_the_check_and_writes_the_summary(command, write_case, monkeypatch):
    script = textwrap.dedent((ROOT / "action.yml").read_text().rpartition("run: |\n")[2])
    command(
        "check", f"{write_case(GATE)}:v1", "--route=onnx", "--baseline=a b", "--update-baseline"
    )
    given = {"BASELINE": "a b", "ARGS": "--route 'onnx' --no-repro", "GITHUB_STEP_SUMMARY": "s.md"}
    for version, status in (("v1", 0), ("v2", 1)):
        for name, value in {**given, "MODEL": f"case.py:{version}"}.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit, match=str(status)):
            exec(script, {})
    assert re.findall(r"(?m)^## .*: (\d) new", Path("s.md").read_text()) == ["0", "1"]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        (wrong(), wrong(detail="y[3]: expected 5, got 6")),
        (raised("ValueError: no 'a/b' at 12"), raised("ValueError: no 'c/d' at 7")),
        (in_layers("dense_3 (layers.Dense)"), in_layers("dense (layers.Dense)")),
        (in_layers("block_1/mod_2 (ops.mod)"), in_layers("block/mod (ops.mod)")),
        (wrong(known="k"), passed()),
    ],
)
def test_values_counters_and_fixes_fail_nothing(before, now):
    assert not compared(before, now).failures


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        (in_layers("mod (ops.mod)"), in_layers("mod (ops.mod)", "mod_1 (ops.mod)"), "in mod"),
        (in_layers("up_1 (layers.Dense)"), in_layers("up_2 (layers.Dense)"), "in up_2"),
        (raised("ValueError: one thing"), raised("ValueError: another"), "another"),
        (wrong(known="k"), wrong(), "no known issue"),
        (passed(), unsure(), "no longer judged: no reference"),
        (misnamed("z"), unsure(misnamed("z")), "no longer judged"),
        (remedied("pass"), remedied("inconclusive"), "no longer judged"),
        (raised(known="k"), SKIPPED, "no longer judged: not installed"),
        (passed(), None, "does not have that route"),
    ],
)
def test_another_layer_or_cause_and_lost_coverage_fail(before, now, words):
    [failure] = (comparison := compared(before, now)).failures
    assert words in failure and not (comparison.lost and comparison.fixed)


def test_the_file_holds_it_all_however_it_is_saved_and_no_cut_goes_unnoticed(tmp_path):
    results = [check("model", in_layers("größe (Own)", "mod (ops.mod)", "mod_1 (ops.mod)"))]
    baseline, path = Baseline.of(NAMES, results, ()), tmp_path / "b.json"
    write_baseline(path, baseline)
    text = path.read_text()
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_text(text, encoding, newline="\r\n")
        assert read_baseline(path) == baseline
    cuts = (text[:end] for end in range(len(text) - 1))
    for damaged in (*cuts, "[]", json.dumps(json.loads(text) | {"judged": {}})):
        path.write_text(damaged)
        with pytest.raises(InputError, match=r"b\.json is damaged"):
            read_baseline(path)


def test_an_update_needs_a_file_that_is_not_the_model(fresh_command, write_case):
    case = write_case(GATE)
    assert "needs --baseline" in fresh_command("check", case, "--update-baseline")[2]
    assert (
        "would overwrite"
        in fresh_command("check", case, "--baseline", case, "--update-baseline")[2]
    )
