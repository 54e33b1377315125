"""`kconform retire` ends the ranges of the entries whose witnesses pass, and of no others."""

from pathlib import Path

import pytest

from kconform.checking.known.files import read_file
from made_reports import SKIPPED, VERSIONS, check, passed, raised, unsure, write_report, wrong

KNOWN = """\
# Ours.
format = 1

[[issue]]
id = "division"  # Seen in May.
summary = "Division is wrong."
routes = ["onnx", "onnx_export"]
versions = { tf2onnx = ">=1.11" }
kind = "values"
stage = "compare"
trace = "FloorDiv"
witness = "division.py"

[[unsupported]]
summary = "There is no {op}."
routes = ["onnx"]
versions = { tf2onnx = ">=1.11" }
stage = "convert"
detail = "no can do"
rows = [
    { id = "acos", trace = "Acos", plain_use = "ops.arccos" },
    { id = "asin", trace = "Asin", plain_use = "ops.arcsin" },
]
"""
FIXED = [check("division"), check("division", route="onnx_export")]


@pytest.fixture
def retire(fresh_command):
    def run(results, *args, known=KNOWN, **fields):
        Path("division.py").write_text("def build(): ...")
        Path("known.toml").write_bytes(known.encode())
        code, out, err = fresh_command(
            "retire", write_report(Path("r"), results, **fields), "known.toml", *args
        )
        assert code == 0, err
        return out, Path("known.toml").read_bytes().decode()

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_range_of_the_fixed_entry_changes(retire, newline):
    known = KNOWN.replace("\n", newline)
    out, after = retire(FIXED, known=known)
    assert after == known.replace('">=1.11"', '">=1.11,<1.17.0"', 1)
    assert out == "retired division in known.toml: tf2onnx >=1.11,<1.17.0\n"
    assert retire(FIXED, known=after) == ("no witness of these entries passes in r\n", after)


def test_a_row_gets_a_range_of_its_own(retire):
    retire([check("plain_ops_arccos"), check("plain_ops_arcsin", raised(known="asin"))])
    issues = read_file(Path("known.toml"))
    assert [each.id for each in issues if not each.applies_to(VERSIONS)] == ["acos"]
    assert all(each.applies_to({"tf2onnx": "1.16.1"}) for each in issues)


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ([check("division", unsure()), check("other", passed())], "no witness"),
        ([check("division", SKIPPED)], "no witness"),
        ([FIXED[0], check("division", wrong(), "onnx_export")], "not pass on onnx_export/cpu"),
        ([*FIXED, check("other", wrong(known="division"))], "it still explains 1 check"),
    ],
)
def test_an_entry_stays_unless_it_is_shown_to_be_fixed(retire, results, words):
    out, after = retire(results)
    assert after == KNOWN and words in out


def test_the_package_is_not_guessed(retire):
    two = KNOWN.replace('">=1.11" }', '">=1.11", keras = ">=3.0,<4" }', 1)
    assert retire(FIXED, known=two) == (
        "kept division: say with --package whether tf2onnx or keras fixed it\n",
        two,
    )
    assert retire(FIXED, "--package=keras", known=two)[1] == two.replace("<4", "<3.16.0")


def test_a_range_is_never_left_empty(retire):
    latest = KNOWN.replace("1.11", "1.17", 1)
    out, after = retire(FIXED, known=latest)
    assert after == latest and "starts at this very release of tf2onnx" in out
    retire(FIXED, "--package=tensorflow", known=latest)
    assert str(read_file(Path("known.toml"))[0].versions["tensorflow"]) == "<2.22.0"


@pytest.mark.parametrize(
    ("lacking", "words"),
    [
        (None, "kept division: the run did not try its other dtypes"),
        (["no model passes with int64"], "kept division: no model passes with int64"),
        ([], "retired division"),
    ],
)
def test_an_entry_with_alternatives_needs_a_whole_fix(retire, lacking, words):
    known = KNOWN.replace('trace = "FloorDiv"', 'trace = ["FloorDiv", "FloorMod"]')
    fixes = [{"issue": "division", "route": "onnx", "lacking": lacking}]
    assert words in retire(FIXED[:1], known=known, fixes=None if lacking is None else fixes)[0]
