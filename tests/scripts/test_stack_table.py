"""`python -m scripts.publish --stacks`, and scripts from more than one stack's witnesses."""

from dataclasses import replace

import pytest

from kconform.checking.explain.explanation import Explanation, Reproduction
from kconform.checking.known.files import load_known_issues
from kconform.report.reading import RunReport
from made_reports import (
    SKIPPED,
    VERSIONS,
    check,
    drawn,
    misnamed,
    raised,
    unsure,
    write_report,
    wrong,
)
from scripts import publish


@pytest.fixture
def stacks(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "STACKS", tmp_path / "stacks.md")

    def stacks(*folders):
        publish.main(["--stacks", *map(str, folders)])
        return publish.STACKS.read_text(encoding="utf-8")

    return stacks


def test_the_table_by_stack(stacks, tmp_path):
    old = [
        check("founding_a", raised(known="refusal")),
        check("founding_a", SKIPPED, "litert"),
        check("founding_b", unsure(misnamed("Identity", "other"))),
        drawn(1),
        drawn(2, raised(known="refusal")),
    ]
    new = [check("founding_a", misnamed("Identity")), check("founding_a", route="litert"), drawn(1)]
    text = stacks(
        write_report(tmp_path / "old", old, VERSIONS | {"keras": "2.15.0"}, stack="tf215"),
        write_report(tmp_path / "new", new),
    )
    for part in [
        "| onnx | names, ? |  |",
        "| keras | 2.15.0 | 3.16.0 |",
        "### founding_a\n\n| Route | tf215 | latest |",
        "| litert | ○ | ✓ |\n| onnx | error | names |",
        "| --- |\n| onnx | ▲1 ✓1 | ✓1 |",
        "| lost-names |  | 1 |\n| other | 1 |  |\n| refusal | 2 |  |",
    ]:
        assert part in text


@pytest.mark.parametrize(
    ("results", "run", "words"),
    [
        ([check("c", wrong())], {}, "latest has new findings"),
        ([check("c")], {"complete": False}, "latest was cut short"),
        ([check("c")], {"shard": [1, 2]}, "latest lacks shard 2 of 2"),
    ],
)
def test_a_run_that_is_not_green_and_whole_is_not_published(stacks, tmp_path, results, run, words):
    with pytest.raises(SystemExit, match=words):
        stacks(write_report(tmp_path / "report", results, **run))
    assert not publish.STACKS.exists()


def test_a_script_comes_from_the_report_that_verified_it_or_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "FAULTS", tmp_path)
    first, second = [issue for issue in load_known_issues() if issue.silent][:2]
    tried = Explanation(first.id, "onnx", "cpu", wrong().findings[0], "c", (), "", script="no")
    verified = replace(tried, script="yes", reproduction=Reproduction.VERIFIED)
    for name in (second.id, "forgotten"):
        (tmp_path / f"{name}.py").write_text("earlier")
    reports = [RunReport({}, [], {first.id: each}) for each in (tried, verified)]
    publish._write_faults(reports, [first, second])
    scripts = {path.stem: path.read_text() for path in tmp_path.iterdir()}
    assert scripts == {first.id: "yes", second.id: "earlier"}
