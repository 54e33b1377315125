"""`kconform bisect`, with uv and real environments, on small stand-ins for the packages."""

import json
import os
import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kconform.bisection.search import ReleaseVerdict, boundary
from kconform.checking.explain.explanation import Explanation
from kconform.core.stack import Stack
from kconform.processes.description import describe_run
from kconform.report.directory import ReportDirectory
from made_reports import check, write_report, wrong

SCRIPT = """\
import tf2onnx
print("expected 1", "\\nactual  ", tf2onnx.ANSWER)
raise SystemExit(int(tf2onnx.ANSWER != 1))
"""
#: The fault comes with 1.3 and goes with 1.7, and 1.6 does not import.
ANSWERS = {
    "1.0": 1,
    "1.1": 1,
    "1.2": 1,
    "1.3": 2,
    "1.4": 2,
    "1.5": 2,
    "1.6": "?",
    "1.7": 1,
    "2.0": 1,
}
STACK = {"python": sys.version.split()[0], "tensorflow": "2.0", "tf2onnx": "1.4"}


def write_wheel(folder, name, version, source=""):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", source)
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(
            f"{info}/RECORD", f"{name}/__init__.py,,\n{info}/METADATA,,\n{info}/RECORD,,\n"
        )


@pytest.fixture
def bisect(fresh_command, tmp_path, monkeypatch):
    (index := tmp_path / "wheels").mkdir()
    for version, answer in ANSWERS.items():
        write_wheel(index, "tf2onnx", version, f"ANSWER = {answer}")
    for version in ("1.0", "2.0"):
        write_wheel(index, "tensorflow", version)
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{index}"]\n')
    for name in [name for name in os.environ if name.startswith("UV_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))

    def run(*args, **versions):
        result = check("a", wrong(), cause="sin")
        report = ReportDirectory(
            tmp_path / "r", describe_run(Stack("", STACK | versions), stack="latest"), []
        )
        [finding] = result.verdict.findings
        report.explain(Explanation("sin", "onnx", "cpu", finding, "a", (), "", script=SCRIPT))
        report.add(result)
        report.finish(True)
        return fresh_command("bisect", *args, "--python", sys.executable)

    return run


def test_the_first_bad_release_is_found_among_several_upgrades(bisect, tmp_path):
    write_report(tmp_path / "old", [], STACK | {"tensorflow": "1.0", "tf2onnx": "1.0"})
    code, out, err = bisect("r/findings/sin/repro.py", "--good=old")
    answer = "The first bad release is tf2onnx 1.3. It passes with 1.2."
    assert code == 0 and answer in out and "tensorflow 1.0: bad" in err, err
    for name in ("findings/sin/issue.md", "findings/sin/finding.json", "index.html"):
        assert answer in (tmp_path / "r" / name).read_text()


def test_a_night_knows_its_last_good_stack(bisect, tmp_path):
    stack = {"new": "latest", "versions": {"tf2onnx": {"old": "1.2", "new": "1.4"}}}
    (tmp_path / "r").mkdir()
    (tmp_path / "r" / "diff.json").write_text(json.dumps({"stacks": [stack]}))
    assert "first bad release is tf2onnx 1.3" in bisect("sin", "--report-dir=r")[1]


def test_without_a_good_stack_the_fix_is_found_and_a_gap_is_named(bisect):
    code, out, _ = bisect("r/findings/sin")
    assert code == 0 and "The first fixed release is tf2onnx 1.7. It fails with 1.5." in out
    assert "could not be tested: 1.6." in out


@pytest.mark.parametrize(
    ("args", "versions", "code", "words"),
    [
        (["--good=tf2onnx==1.3"], {}, 1, "does not pass with any one of tf2onnx 1.3"),
        (["--good=tf2onnx==1.0"], {"tf2onnx": "1.2"}, 1, "does not show the fault"),
        (["--good=tf2onnx==1.0"], {"tf2onnx": "9"}, 2, "the report's stack does not install"),
        (["--good=tf2onnx==1.4"], {}, 2, "the same releases"),
        (["--good=tf2onx==1.0"], {}, 2, "the nearest are tf2onnx"),
        (["--good=tf2onnx==new"], {}, 2, "is no release"),
        (["--good=absent"], {}, 2, "a report's folder or PACKAGE==VERSION"),
    ],
)
def test_no_release_is_blamed_without_proof(bisect, tmp_path, args, versions, code, words):
    status, out, err = bisect("r/findings/sin", *args, **versions)
    assert status == code and words in out + err, out + err
    assert "release is" not in (tmp_path / "r/findings/sin/issue.md").read_text()


@settings(max_examples=200, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), st.sets(st.integers(1, 78)))
def test_the_search_ends_beside_the_change(good, bad, untestable):
    releases, asked = [str(n) for n in range(good + bad)], []
    untestable -= {good + bad - 1}

    def outcome(release):
        asked.append(release)
        if int(release) in untestable:
            return ReleaseVerdict.UNTESTABLE
        return ReleaseVerdict.GOOD if int(release) < good else ReleaseVerdict.BAD

    found = boundary(releases, outcome)
    assert int(found.good) < good <= int(found.bad)
    assert (
        set(map(int, found.untestable))
        == set(range(int(found.good) + 1, int(found.bad)))
        <= untestable
    )
    assert len(set(asked)) == len(asked) <= 7 + 2 * len(untestable)
