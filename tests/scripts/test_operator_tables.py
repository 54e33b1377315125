"""The support table tells dtypes apart, and says what a user can do."""

from dataclasses import replace

import pytest

from fixtures import sweep
from fixtures.operators import CATALOGUE
from kconform.core.reason import Reason, Why
from kconform.core.result import Verdict
from kconform.generation.graph_case import as_case
from made_reports import check, misnamed, passed, raised, remedied, unsure, wrong
from scripts.operator_tables import cell, tables_by_dtype, usual_table

WRONG = wrong(known="w")
MENDED = remedied("pass")
MENDED_WRONG = replace(WRONG, remedied=MENDED.remedied)


@pytest.mark.parametrize(
    ("verdicts", "words"),
    [
        ([], ""),
        ([passed(), unsure()], "works"),
        ([misnamed("Identity")], "works"),
        ([unsure()], "inconclusive"),
        ([passed(), MENDED], "works through `export`"),
        ([MENDED, MENDED_WRONG], "works through `export`, else **silently wrong**"),
        ([raised(known="k")], "refused"),
        ([remedied("inconclusive")], "refused"),
        ([MENDED, raised(known="k")], "partly refused"),
        ([WRONG], "**silently wrong**"),
        ([passed(), WRONG], "partly **silently wrong**"),
        ([remedied("fail", behind=WRONG.findings)], "**silently wrong** or refused"),
        ([MENDED_WRONG, raised(known="k")], "partly **silently wrong** or refused"),
    ],
)
def test_the_words_of_a_cell(verdicts, words):
    assert cell([check(f"case{n}", verdict) for n, verdict in enumerate(verdicts)]) == words


def test_a_remedy_is_no_help_in_a_format_that_export_does_not_write():
    assert cell([check("case", MENDED, "keras_file")]) == "refused"


def test_a_model_that_a_gpu_leaves_to_the_cpu_is_refused():
    fell_back = check("case", Verdict(reason=Reason(Why.FELL_BACK, "on the CPU")), "litert")
    assert cell([replace(fell_back, device="gpu")]) == "refused"
    assert cell([replace(fell_back, device="xnnpack"), check("case", route="litert")]) == "works"


def test_a_fault_in_one_of_a_models_samples_leaves_the_others_working():
    graph = next(sweep.boundaries(CATALOGUE["getitem"]))

    def in_samples(count):
        layers = tuple(f"get_item_{n}" for n in range(count))
        verdict = replace(WRONG, findings=(replace(WRONG.findings[0], layers=layers),))
        return cell([check(as_case(graph).name, verdict)])

    assert in_samples(1) == "partly **silently wrong**"
    assert in_samples(len(graph.nodes)) == "**silently wrong**"


def test_a_fault_of_one_dtype_stays_out_of_the_other_tables():
    results = [check("Net", ops=("Net",), family="operators")]
    for name in ("ops.floor_divide", "ops.bitwise_and"):
        for graph in sweep.boundaries(CATALOGUE[name]):
            dtypes = {graph.dtype_of(each.tensor) for each in graph.inputs}
            verdict = WRONG if dtypes & {"float64", "int64"} else passed()
            results.append(check(as_case(graph).name, verdict))
    assert usual_table({"onnx": results}).splitlines()[2:] == [
        "| `ops.bitwise_and` (int32) | works |  |",
        "| `ops.floor_divide` | works |  |",
    ]
    others = tables_by_dtype({"onnx": results})
    for dtype in ("float16", "int32"):
        assert "| `ops.floor_divide` | works |  |" in others[dtype]
    for dtype in ("float64", "int64"):
        assert "| `ops.floor_divide` | **silently wrong** | w |" in others[dtype]
