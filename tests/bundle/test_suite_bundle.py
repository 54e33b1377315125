"""The suite's bundle, and the import of the report that comes back."""

import json
import shutil

import pytest

from kconform.checking import bundling
from kconform.checking.known.files import load_known_issues
from kconform.core.bundle import BundledFile
from kconform.importing import issues_of_run
from kconform.report.reading import read_report

pytestmark = pytest.mark.xdist_group("suite bundle")


def rewritten(report, change):
    lines = [json.loads(line) for line in (report / "results.jsonl").read_text().splitlines()]
    (report / "results.jsonl").write_text("".join(json.dumps(change(x)) + "\n" for x in lines))


def test_findings_come_back_with_known_issues_and_scripts(
    run_suite, verify, command, onnx, tmp_path
):
    bundle, cases = tmp_path / "b", "int_floordiv_negative or control_plain_static"
    run = run_suite("--route=onnx", f"--bundle={bundle}", "-k", f"pinned_case and ({cases})")
    assert run.code == 0 and "bundle: 2 files" in run.output, run.output
    assert verify(bundle, "--device=cpu", "--report-dir=back")[0] == 1
    code, out, _ = command("import", bundle, "back", "--report-dir=known")
    assert code == 0, out
    verdicts = {each.case: each.verdict for each in read_report(tmp_path / "known").results}
    assert {line["case"]: line["status"] for line in run.results} == {
        case: verdict.status for case, verdict in verdicts.items()
    }
    [finding] = verdicts["int_floordiv_negative"].findings
    assert finding.known == "onnx-floor-divide-truncates"

    def on_cuda(line):
        """As a card would report it that gives other wrong values than the CPU."""
        for locus in line.get("loci", ()):
            locus["given"] = ["17"]
        settings = {"provider": "CUDAExecutionProvider", "settings": {"use_tf32": "0"}}
        load = {"step": "kconform.toolchains.onnx.session:load_on", "arguments": settings}
        calls = [load | {"optional": False}, *line.get("calls", [])[1:]]
        return line | {"device": "cuda", "calls": calls}

    rewritten(shutil.copytree(tmp_path / "back", tmp_path / "card"), on_cuda)
    code, out, _ = command("import", bundle, "card", "--report-dir=new")
    [cause] = read_report(tmp_path / "new").explanations.values()
    assert (code, cause.device, cause.reproduction) == (1, "cuda", "not reproduced"), out
    assert "CUDAExecutionProvider" in cause.script and "tf2onnx" in cause.script
    assert "kconform" not in cause.script
    compile(cause.script, "repro.py", "exec")

    # A report may come from anyone, and must not choose what runs here.
    calls = [{"step": "os:system", "arguments": {}, "optional": False}]
    rewritten(tmp_path / "card", lambda line: line | {"calls": calls})
    code, _, errors = command("import", bundle, "card", "--report-dir=new")
    assert code == 2 and "no step of a toolchain" in errors
    code, _, errors = command("import", bundle, run.report, "--report-dir=other")
    assert code == 2 and "was not written by the verify.py" in errors


def test_an_import_keeps_the_entries_of_both_keras_generations_and_no_others():
    versions = {"keras": "3.16.0", "tf-keras": "2.22.0"}
    kept = {issue.id for issue in issues_of_run(load_known_issues(), versions)}
    assert {"keras2-ellipsis-not-serializable", "h5-unknown-operation"} <= kept
    assert "onnx-floor-divide-truncates" not in kept


def test_the_largest_files_stay_out_of_a_full_bundle(tmp_path, monkeypatch):
    monkeypatch.setattr(bundling, "SUITE_BYTES", bundling._RESERVED_BYTES + 100)
    for name, size in {"data": 40, "a": 50, "b": 25, "c": 30}.items():
        (tmp_path / name).write_bytes(bytes(size))
    parts = {BundledFile(name, "data", "litert"): ["data", name] for name in "abc"}
    assert [file.path for file in bundling._within_the_limit(parts, tmp_path)] == ["b", "c"]
