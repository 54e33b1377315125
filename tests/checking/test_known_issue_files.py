"""Reading known issues, and what an entry matches."""

import pytest

from fixtures.operators import CATALOGUE
from kconform.checking.known import pins
from kconform.checking.known.files import load_known_issues, read_file
from kconform.core.errors import InputError
from kconform.core.finding import Finding, Kind, Locus, Stage
from kconform.core.paths import CASES
from kconform.core.sites import Site
from kconform.remedies import PREDICTIONS, REMEDIES, UNROLLED

ENTRY = {
    "id": '"an-issue"',
    "summary": '"It breaks."',
    "routes": '["onnx"]',
    "versions": '{ tf2onnx = ">=1.16,<1.18" }',
    "kind": '"error"',
    "stage": '"load"',
    "detail": "'No Op registered for Erfc'",
    "op": '"layers.Dense"',
    "witness": f'"{CASES / "gelu_exact.py"}"',
}


TABLE = r"""
format = 1
[[unsupported]]
summary = "There is no {op}."
routes = ["onnx"]
versions = { tf2onnx = ">=1.11" }
stage = "load"
detail = 'No Op registered for {op}\b'
rows = [
    { id = "acos", trace = "Acos", plain_use = "ops.arccos", remedy = "circular_functions" },
    { id = "bounds", trace = ["Low", "Up"], plain_use = "ops.abs", versions = { onnx = ">=2" } },
]
"""


def text(**changes):
    lines = [f"{key} = {value}" for key, value in (ENTRY | changes).items() if value is not None]
    return "format = 1\n[[issue]]\n" + "\n".join(lines) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "known.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_file(path)

    return read


def test_a_bom_and_crlf_change_nothing(read):
    assert read(text().replace("\n", "\r\n").encode("utf-8-sig")) == read(text())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no format line"),
        (text().replace("format = 1", "format = 2"), "reads `format = 1`"),
        (text().replace("[[issue]]", "[[issues]]"), "under an"),
        (text().encode("utf-16"), "not UTF-8"),
        (text(kind="error"), "not valid TOML"),
        (text(kind='"wrong"'), "'wrong' - at `\\$.kind`"),
        (text(routes='["onx"]'), "unknown route 'onx'"),
        (text(devices='"tpu"'), "unknown device 'tpu'"),
        (text(id='"../up"'), "names a folder"),
        (text(routes="[]"), r"length >= 1 - at `\$.routes`"),
        (text(rout='"onnx"'), "unknown field `rout`"),
        (text(witness=None), "give either `witness`"),
        (text(plain_use='"ops.sin"'), "give either `witness`"),
        (text(witness=None, plain_use='"ops.sin"', gives="[1]"), "`gives` needs a `witness`"),
        (text(stage=None), "missing required field `stage`"),
        (text(seldom='"yes"'), "Expected `bool`, got `str`"),
        (text(when="{ units = [] }"), "length >= 1"),
        (TABLE.replace('trace = "Acos", ', ""), "entry acos: trace is empty"),
        (TABLE.replace("remedy", "remdy"), "entry acos: .*unknown field `remdy`"),
        (TABLE.replace("stage =", "stag ="), "unknown field `stag`"),
        (text(witness='"absent.py"'), "cannot read"),
        (text(summary='" "'), "summary is empty"),
        (text(versions='{ tf2onnx = "1.17" }'), "Invalid specifier"),
        (text(versions='{ tf2onx = ">=1" }'), "unknown package"),
        (text(detail="'('"), "unterminated"),
        (text(detail=None), "give `detail`"),
        (text(detail="'.*'"), "matches even an empty message"),
        (text(op=None, when="{ units = 2 }"), "need an `op`"),
        (text(op=None, kind='"values"'), "excuses them all"),
        (text(trace='"Erfc"'), "neither `trace` nor `remedy`"),
        (text(op=None, trace='"Erfc"', remedy='"magic"'), "unknown remedy 'magic'"),
        (text(op=None, prediction='"saturates"'), "needs a `trace`"),
        (
            text(op=None, trace='"Log"', after='{ op = "ops.exp" }'),
            "must name its ops with `trace`",
        ),
        (text(gives='["nan"]'), r"got `str` - at `\$.gives"),
        (text(gives="[1, [2]]"), "list of numbers"),
        (text(gives="{ pentium = [1] }"), "unknown processor"),
        (text(instead='"onx"'), "unknown instead 'onx'"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_row_is_an_entry_with_its_tables_keys(read):
    acos, bounds = read(TABLE)
    assert (acos.summary, acos.remedy) == ("There is no Acos.", "circular_functions")
    assert (list(acos.versions), list(bounds.versions)) == (["tf2onnx"], ["onnx"])
    for op, expected in (("Acos", [acos]), ("Acosh", []), ("Up", [bounds]), ("Upper", [])):
        finding = Finding(Kind.ERROR, Stage.LOAD, f"No Op registered for {op} with version 15")
        assert [issue for issue in (acos, bounds) if issue.describes(finding)] == expected


@pytest.mark.parametrize("detail", ["[in mine]", "text | ", ".+", "Error", r"\w+: \w+", "[xyz]"])
def test_a_pattern_that_matches_unrelated_errors_is_vague_unless_ops_must_prove_it(read, detail):
    def vague(**changes):
        return read(text(detail=f"'{detail}'", **changes))[0].vague

    assert vague(op=None) and vague(op=None, model="{ weights = true }")
    assert not vague()


@pytest.mark.parametrize("detail", [r"\[in mine\]", "^KeyError: 1", "no luck|no more"])
def test_words_of_a_message_are_not_vague(read, detail):
    assert not read(text(op=None, detail=f"'{detail}'"))[0].vague


def test_no_bundled_entry_is_vague_or_names_an_operator_that_the_catalogue_lacks():
    issues = load_known_issues()
    assert not [issue.id for issue in issues if issue.vague]
    assert {issue.plain_use for issue in issues} - {None} <= set(CATALOGUE)


def test_an_id_is_used_once(tmp_path):
    (tmp_path / "a.toml").write_text(text(id=f'"{load_known_issues()[0].id}"'))
    with pytest.raises(InputError, match="already taken"):
        load_known_issues([tmp_path / "a.toml"])


def test_an_entry_holds_only_for_its_versions(read):
    [issue] = read(text())
    versions = ["1.15", "1.17.0", "1.17.1.dev0", "1.18.0"]
    assert [issue.applies_to({"tf2onnx": v}) for v in versions] == [False, True, True, False]
    assert not issue.applies_to({})


@pytest.mark.parametrize(
    ("wanted", "inside", "outside"),
    [
        (">=1.17", "1.17.0.dev20261110", "1.16.9.dev1"),
        (">=1.16,<1.17", "1.16.0rc1", "1.17.0.dev20261110"),
        ("==1.17.*", "1.17.0.dev1", "1.18.0.dev1"),
        (">=1.17.0.dev5", "1.17.0.dev5", "1.17.0.dev4"),
        (">=1.17,<1.17.0.dev5", "1.17.0.dev4", "1.17.0.dev5"),
    ],
)
def test_a_nightly_counts_as_the_release_that_it_leads_to(read, wanted, inside, outside):
    [issue] = read(text(versions=f'{{ tf2onnx = "{wanted}" }}'))
    assert [issue.applies_to({"tf2onnx": v}) for v in (inside, outside)] == [True, False]


def test_route_kind_stage_and_error_must_all_match(read):
    [issue] = read(text())
    detail = "InvalidGraph: No Op registered for Erfc"
    assert issue.describes(Finding(Kind.ERROR, Stage.LOAD, detail))
    assert issue.covers("onnx", "cuda")
    assert not issue.covers("litert", "cpu")
    assert not read(text(devices='"cpu"'))[0].covers("onnx", "cuda")
    assert not issue.describes(Finding(Kind.CRASH, Stage.LOAD, detail))
    assert not issue.describes(Finding(Kind.ERROR, Stage.RUN, detail))
    assert not issue.describes(Finding(Kind.ERROR, Stage.LOAD, "No Op registered for Abs"))


SITES = [
    Site("0", "ops.abs", {}),
    Site("1", "layers.Dense", {"units": 2}, ("0",)),
    Site("2", "layers.Dense", {"units": 3}, ("1",)),
]


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        ({}, {"1", "2"}),
        ({"when": "{ units = [3, 4] }"}, {"2"}),
        ({"when": "[{ units = 2 }, { units = 3 }]"}, {"1", "2"}),
        ({"when": "{ absent = false }"}, set()),
        ({"after": '{ op = "ops.abs" }'}, {"0", "1"}),
        ({"after": '{ op = "ops.abs" }', "when": "{ units = 3 }"}, set()),
    ],
)
def test_an_entry_locates_its_nodes(read, changes, keys):
    assert read(text(**changes))[0].locate(SITES) == keys


def test_every_witness_file_is_in_use():
    cases = (case for issue in load_known_issues() for case in (issue.witness, *issue.cases))
    used = {case.path for case in cases if case}
    assert {str(path) for path in (CASES / "witnesses").glob("*.py")} <= used


@pytest.mark.parametrize(
    ("gives", "matches"),
    [
        ("[1.5, nan, -inf]", True),
        ("[1.501, nan]", True),
        ("[1.51, nan]", False),
        ("[1.5, 0.0]", False),
        ("[1.5, nan, -inf, 0.0]", False),
        ("[[2.0], [1.5]]", True),
        ("{ avx2 = [2.0], arm64 = [1.5] }", False),
        ("{ avx2 = [1.5], arm64 = [2.0] }", True),
        ("{ arm64 = [2.0] }", True),
    ],
)
def test_a_witness_gives_what_is_recorded_for_its_processor(read, monkeypatch, gives, matches):
    monkeypatch.setattr(pins, "this_processor", lambda: "avx2")
    [issue] = read(text(gives=gives))
    finding = Finding(Kind.VALUES, Stage.COMPARE, "", locus=Locus(given=("1.5", "nan", "-inf")))
    assert pins.as_pinned(issue.gives, finding) == matches


#: No two runs give the same values, or the fault does not show on the pinned stack's CPU.
UNPINNED = {
    *("litert-function-weights-uninitialised", "keras-subclass-loads-unbuilt"),
    *("litert-function-state-uninitialised", "openvino-branch-result-lost"),
    *("litert-log-of-infinity", "coreml-skips-cast-to-bool"),
    *("openvino-gather-from-one-row", "openvino-transposed-of-nothing"),
}


def test_every_entry_about_wrong_values_records_them():
    wrong = [issue for issue in load_known_issues() if Kind.VALUES in issue.kinds]
    assert {issue.id for issue in wrong if not issue.gives} == UNPINNED


def test_every_entry_about_values_or_shapes_says_which_inputs_show_it():
    for issue in load_known_issues():
        assert bool(issue.shown_by) == bool({Kind.VALUES, Kind.SHAPE} & set(issue.kinds)), issue.id


def test_no_precaution_depends_on_the_values_of_the_samples():
    patterns = [issue.at_risk for issue in load_known_issues() if issue.at_risk]
    parts = [*patterns, *(pattern.after for pattern in patterns if pattern.after)]
    facts = {name for part in parts for when in part.when for name, _ in when}
    assert {"size", "sign", "finite"} <= facts
    assert not facts & {"values", "infinite_result", "all_zero", "empty_operand", "empty_result"}


WRONG_SUMS = {"kind": '"values"', "op": None, "trace": '"Sum"', "remedy": '"reduce_in_pairs"'}
WRONG_SUMS["when"] = '{ dtype = "int32" }'


@pytest.mark.parametrize(
    ("keys", "at_risk"),
    [
        ({}, None),
        ({"shown_by": '"any"'}, None),
        ({"shown_by": '"large"', "remedy": None}, None),
        ({"shown_by": '["large", "zero"]'}, {"dtype": ("int32",)}),
        ({"precaution": "true"}, {"dtype": ("int32",)}),
        ({"shown_by": '"large"', "at_risk": '{ size = "large" }'}, {"size": ("large",)}),
    ],
)
def test_the_ops_at_risk_are_those_of_a_fault_that_only_some_inputs_show(read, keys, at_risk):
    [issue] = read(text(**WRONG_SUMS | keys))
    when = issue.at_risk and list(map(dict, issue.at_risk.when))
    assert when == (at_risk and [at_risk | {"fed": (True,)}])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shown_by": '"big"'}, "shown_by"),
        ({"shown_by": '["any", "large"]'}, "goes with no other input"),
        ({"shown_by": '"large"', "kind": '"error"'}, "about wrong values or shapes"),
        ({"shown_by": '"any"', "at_risk": "{}"}, "`at_risk` needs"),
    ],
)
def test_a_shown_by_that_makes_no_sense_is_refused(read, keys, message):
    with pytest.raises(InputError, match=message):
        read(text(**WRONG_SUMS | keys))


def test_every_remedy_and_prediction_is_in_use():
    issues = load_known_issues()
    assert {issue.remedy for issue in issues} - {None} == set(REMEDIES) - {UNROLLED}
    assert {issue.prediction for issue in issues} - {None} == set(PREDICTIONS)
