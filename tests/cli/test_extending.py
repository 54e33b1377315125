"""Another package's route, a chosen opset, and known issues drafted from a run."""

import os
import re
import xml.etree.ElementTree as ET

import pytest

from kconform.checking.known.files import load_known_issues, read_file
from kconform.core.paths import CASES, ROOT
from kconform.own_model import request


def documented(language):
    page = (ROOT / "docs" / "routes.md").read_text()
    return re.search(rf"(?s)## Adding a route.*?```{language}\n(.*?)```", page)[1]


@pytest.mark.toolchains
def test_the_documented_route_gets_the_whole_suite(fresh_suite, tmp_path):
    name, target = re.search(r'(\w+) = "(.*)"', documented("toml")).groups()
    (tmp_path / f"{target.partition(':')[0]}.py").write_text(documented("python"))
    info = tmp_path / "their_package-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: their-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[kconform.routes]\n{name} = {target}\n")
    env = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"}
    collected = fresh_suite("--collect-only", "-q", "--profile=full", env=env).output
    assert len(set(re.findall(rf"suites/(\w+)\.py::.*{name}-cpu", collected))) == 12
    run = fresh_suite(
        "suites/test_pinned.py",
        "-k",
        "test_pinned_case and (unsorted or floordiv)",
        f"--route={name}",
        "--no-repro",
        env=env,
    )
    assert run.code == 0, run.output
    assert {r["case"]: r["status"] for r in run.results} == {
        "dict_outputs_unsorted": "pass",
        "int_floordiv_negative": "pass",
    }


def test_the_opset_reaches_the_converter(command):
    """ONNX has had CumSum since opset 11."""
    with open("case.py", "w") as file:
        file.write(
            "import keras\ndef build():\n    x = keras.Input((2,))\n"
            "    return keras.Model(x, keras.ops.cumsum(x, 1))"
        )
    codes = [
        command("check", "case.py", "--route=onnx", "--no-repro", f"--opset={n}")[0]
        for n in (9, 17)
    ]
    assert codes == [1, 0]


def test_a_red_run_is_reported_everywhere_and_green_with_its_drafts(run_suite, command, tmp_path):
    env = {"PLANT": "concrete:no_softmax", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    args = (
        "-p",
        "plant",
        "-k",
        "boundaries and layers.Softmax",
        "--profile=full",
        "--route=concrete",
        "--no-repro",
    )
    red = run_suite(*args, "-n", "1", f"--junitxml={tmp_path / 'junit.xml'}", env=env)
    assert red.code == 1

    [case] = ET.parse(tmp_path / "junit.xml").iter("testcase")
    assert case.get("name") == "test_boundaries[layers.Softmax-concrete-cpu]"
    assert "no support for this use of Softmax" in case.find("failure").text
    assert case.find("properties/property").attrib == {
        "name": "checks_fail",
        "value": str(len(red.results)),
    }
    summary = (tmp_path / "summary.md").read_text()
    assert summary.count("## kconform: partial run: 1 new finding") == 1
    assert "| tensorflow-Softmax-error |" in summary

    assert command("draft", red.report, "new.toml")[0] == 0
    [issue] = read_file(tmp_path / "new.toml")
    assert (issue.operator.ops, issue.routes) == (("layers.Softmax",), ("concrete",))
    assert "would be overwritten" in command("draft", red.report, "new.toml")[2]
    green = run_suite(*args, f"--known={tmp_path / 'new.toml'}", env=env)
    assert green.code == 0, green.output


def test_a_draft_of_a_silent_fault_does_not_load_until_it_has_been_looked_at(
    command, write_case, monkeypatch
):
    path = write_case("""
        def build():
            x = keras.Input((8,), dtype="int32")
            return keras.Model(x, {"y": (x - 9) // 2})
    """)
    monkeypatch.setattr(request, "load_known_issues", lambda extra: [])
    assert command("check", path, "--route=onnx", "--no-repro", "--include-data")[0] == 1
    assert "1 are not clean refusals" in command("draft", "reports/latest", "new.toml")[1]
    monkeypatch.setattr(request, "load_known_issues", load_known_issues)
    assert "summary is empty" in command("check", CASES / "gelu_exact.py", "--known=new.toml")[2]


def test_a_refusal_is_drafted_as_an_op_of_the_trace(command, tmp_path, monkeypatch):
    monkeypatch.setattr(request, "load_known_issues", lambda extra: [])
    args = ("check", CASES / "gelu_exact.py", "--route=onnx", "--no-repro", "--include-data")
    assert command(*args)[0] == 1
    assert command("draft", "reports/latest", "new.toml")[0] == 0
    [issue] = read_file(tmp_path / "new.toml")
    assert issue.trace.ops == ("Erfc",)
    monkeypatch.setattr(request, "load_known_issues", lambda extra: [issue])
    assert f"known issue {issue.id}" in command(*args)[1]
