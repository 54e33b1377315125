"""A report folder loses nothing: not to an editor, to another run, or to the next run."""

import json
import shlex
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest

from kconform.checking import toml_files
from kconform.core.errors import InputError
from kconform.core.paths import CASES, ROOT
from kconform.report.ownership import claimed
from kconform.report.reading import read_report
from kconform.report.replay import read_failures, write_failures
from kconform.report.step_summary import markdown
from made_reports import check, edit_run, failure, read_lines, write_report, wrong

RESULTS = [check("a"), check("b", wrong(), cause="cause")]


@pytest.fixture
def reports(tmp_path):
    write_report(tmp_path / "old", [check("a"), check("b")])
    return write_report(tmp_path / "new", RESULTS) / "results.jsonl"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.rstrip("\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\r\n \r\n"),
    ],
    ids=["no final newline", "byte-order mark", "blank lines"],
)
def test_results_as_an_editor_saves_them_are_all_read(fresh_command, reports, saved):
    reports.write_bytes(saved(reports.read_text()).encode())
    assert fresh_command("diff", "old", "new")[0] == 1
    assert fresh_command("report", "new", "--report-dir=new")[0] == 0
    assert read_report(reports.parent).results == RESULTS


@pytest.mark.parametrize(
    "change",
    [
        {"route": None},
        {"case": 5},
        {"ops": "sin"},
        {"findings": [{"kind": "values"}]},
        {"findings": []},
        {"aspects": []},
        {"worst": {"output": "y", "error": "big", "allowance": 1}},
        {"outputs": [1]},
        {"causes": ["a", "b"]},
    ],
    ids=str,
)
def test_a_mistyped_field_is_refused_with_its_line(fresh_command, reports, change):
    first, second = read_lines(reports.parent)
    reports.write_text(f"{json.dumps(first)}\n\n{json.dumps(second | change)}\n")
    for args in (["diff", "old", "new"], ["report", "new", "--report-dir=new"]):
        code, _, error = fresh_command(*args)
        assert code == 2 and "results.jsonl, line 3 is damaged" in error


def test_only_a_run_that_was_cut_short_may_end_in_half_a_line(fresh_command, reports):
    reports.write_text(reports.read_text()[:-20])
    assert "line 2 is damaged" in fresh_command("diff", "old", "new")[2]
    edit_run(reports.parent, complete=False)
    assert read_report(reports.parent).results == RESULTS[:1]


@pytest.mark.parametrize("kept", [0, 1])
@pytest.mark.parametrize("sources", [[], ["new"], ["new", "other"]], ids=["run", "merge", "stacks"])
def test_results_cut_at_the_end_of_a_line_are_refused(fresh_command, reports, sources, kept):
    write_report(Path("other"), RESULTS, stack="other")
    if sources:
        assert fresh_command("report", *sources, "--report-dir=new")[0] == 0
    lines = reports.read_text().splitlines(keepends=True)
    reports.write_text("".join(lines[:kept]))
    for args in (["diff", "old", "new"], ["report", "new", "--report-dir=merged"]):
        code, _, error = fresh_command(*args)
        assert code == 2 and f"cut short: it has {kept} of its {len(lines)} lines" in error


def test_failures_to_replay_that_lost_their_end_are_refused(fresh_command, reports):
    write_failures(reports.parent, map(failure, RESULTS))
    assert fresh_command("report", "new", "--report-dir=merged")[0] == 0
    assert len(read_failures([Path("merged")])) == 2
    write_failures(Path("merged"), [failure(RESULTS[0])])
    with pytest.raises(InputError, match=r"replay\.jsonl is cut short"):
        read_failures([Path("merged")])


def test_a_second_run_into_one_folder_is_refused(fresh_command, reports):
    folder, before = reports.parent, reports.read_text()
    suite = [sys.executable, "-m", "pytest", "-k", "plain_model and concrete-cpu"]
    with claimed(folder):
        for args in (["check", CASES / "gelu_exact.py"], ["report", "old"]):
            code, _, error = fresh_command(*args, "--report-dir=new")
            assert code == 2 and "another run is writing to new" in error
        done = subprocess.run([*suite, f"--report-dir={folder}"], cwd=ROOT, capture_output=True)
        assert done.returncode == 4 and b"another run is writing" in done.stderr
    assert reports.read_text() == before
    assert fresh_command("report", "old", "--report-dir=new")[0] == 0


def test_a_findings_own_script_is_not_checked_into_its_report(fresh_command, reports):
    script = shutil.copy(CASES / "gelu_exact.py", reports.parent / "findings/cause/repro.py")
    code, _, error = fresh_command("check", script, "--report-dir=new")
    assert code == 2 and "choose another --report-dir" in error
    assert Path(script).exists()


def test_a_new_report_leaves_notes_and_edited_files(tmp_path):
    both = [*RESULTS, check("c", wrong(), cause="untouched")]
    folder = write_report(tmp_path / "report", both) / "findings" / "cause"
    (folder / "notes.txt").write_text("mine")
    (folder / "repro.py").write_text("mine too")
    write_report(tmp_path / "report", RESULTS[:1])
    left = {file.name: file.read_text() for file in folder.parent.rglob("*.*")}
    assert left == {"notes.txt": "mine", "repro-edited-1.py": "mine too"}
    assert read_report(tmp_path / "report").explanations == {}


@pytest.mark.parametrize("content", ['{"kconform": {"routes": []}}', '["kconform"]', '"kconform"'])
def test_a_foreign_run_json_is_left_alone(fresh_command, tmp_path, content):
    (tmp_path / "run.json").write_text(content)
    code, _, error = fresh_command("check", CASES / "gelu_exact.py", "--report-dir=.")
    assert code == 2 and "not part of a kconform report" in error
    assert (tmp_path / "run.json").read_text() == content


def test_the_issue_text_and_the_step_summary_hold_no_escape(tmp_path):
    loud = check("a", wrong(detail="\x1b[2J\x9b"), ops=("\x1b[1m",), cause="cause")
    folder = write_report(tmp_path / "report", [loud])
    for text in (markdown(read_report(folder)), (folder / "findings/cause/issue.md").read_text()):
        assert "x1b" in text and not {"\x1b", "\x9b"} & set(text)


def test_a_huge_known_issue_file_is_refused_unread(fresh_command):
    code, _, error = fresh_command("check", CASES / "gelu_exact.py", "--known=/dev/zero")
    assert code == 2 and f"over {toml_files.MOST_BYTES >> 20} MiB" in error


def test_tox_takes_an_existing_folder_for_the_report(tmp_path):
    tox = ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini")
    for section in ("testenv", "testenv:tff"):
        line = tox[section]["commands"].replace("{env_dir}{/}", f"{tmp_path}/")
        # TFF is not installed here.
        line = line.replace("--route tff --route tff_functional", "--route concrete")
        line = line.replace("{posargs}", f"--report-dir {tmp_path} --collect-only -k none")
        done = subprocess.run([sys.executable, "-m", *shlex.split(line)], cwd=ROOT, stdout=-1)
        assert done.returncode == pytest.ExitCode.NO_TESTS_COLLECTED
