"""How a check is counted, and the table that ends a run."""

import io
from dataclasses import replace

import pytest

from kconform.core.finding import Finding, Kind, Stage
from kconform.core.reason import Reason, Why
from kconform.core.result import Status, Verdict
from kconform.plugin.summary import write_summary
from kconform.report.reading import RunReport
from kconform.report.tally import route_table, state
from kconform.routes import device_of, routes_of
from made_reports import check, misnamed, passed, raised, unsure, wrong

PASS, FAIL, DOUBT = Status.PASS, Status.FAIL, Status.INCONCLUSIVE
REFUSAL = raised("InvalidGraph: No Op registered for Erfc", "no-erfc")


def verdict(names=None, values=None, /, **findings):
    aspects = {Kind.NAMES: names, Kind.VALUES: values}
    return Verdict(
        tuple(Finding(Kind(kind), Stage.COMPARE, "", known) for kind, known in findings.items()),
        {kind: status for kind, status in aspects.items() if status},
    )


@pytest.mark.parametrize(
    ("checked", "states"),
    [
        (verdict(PASS, PASS), "passed passed passed"),
        (verdict(), "skipped skipped skipped"),
        (verdict(None, PASS), "passed skipped passed"),
        (verdict(PASS, DOUBT), "inconclusive passed inconclusive"),
        (verdict(PASS, PASS, order="id"), "renamed renamed passed"),
        (verdict(FAIL, PASS, names=None), "new new passed"),
        (verdict(PASS, PASS, losses=None), "new_wrong passed new_wrong"),
        (verdict(FAIL, DOUBT, names="id", shape="id"), "wrong renamed wrong"),
        (verdict(error="id"), "broken broken broken"),
        (REFUSAL, "unsupported unsupported unsupported"),
        (verdict(crash=None), "new new new"),
        (verdict(PASS, None, error=None), "new passed new"),
        (verdict(PASS, FAIL, shape="id", dtype=None), "new_wrong passed new_wrong"),
    ],
)
def test_the_state_of_a_check_of_its_names_and_of_its_values(checked, states):
    assert [state(checked, aspect) for aspect in (None, Kind.NAMES, Kind.VALUES)] == states.split()


def on(device, verdict, route="litert"):
    return replace(check("a", verdict, route), device=device)


def test_a_route_has_one_row_and_each_accelerator_another():
    results = [on("xnnpack", passed()), on("cpu", misnamed("z")), on("gpu", wrong(known="k"))]
    results.append(on("npu", Verdict(reason=Reason.of(Why.DEVICE_ABSENT, "no driver"))))
    assert route_table(results) == [
        ["route", "passed", "silently wrong", "names lost"],
        ["litert", "1", "", "1"],
        ["litert/gpu", "", "1", ""],
    ]


class Terminal(io.StringIO):
    hasmarkup = False

    def write_line(self, line, **colour):
        print(line, file=self)


def test_a_green_summary_of_every_route_is_small_and_has_its_detail_behind_v():
    known = wrong(known="k"), raised(known="k"), misnamed("z"), REFUSAL
    results = [
        on(device, verdict, route.name)
        for route in routes_of()
        if route.quick and not route.listens
        for device in route.devices
        for verdict in (
            [Verdict(reason=Reason.of(Why.DEVICE_ABSENT, "none here"))]
            if device_of(route, device).rule
            else [*[passed()] * 600, *known, unsure(), Verdict()]
        )
    ]
    printed = []
    for verbosity in (0, 1):
        terminal = Terminal()
        terminal.verbosity = verbosity
        write_summary(terminal, RunReport({}, results, {}), ())
        printed.append(terminal.getvalue())
    short, long = printed
    assert len(short.splitlines()) <= 32 and max(map(len, short.splitlines())) <= 80, short
    assert "cuda" not in short and "3 known issues" in short
    assert "onnx/cuda: the device is absent: none here" in long
    assert "litert/xnnpack pinned" in long and "known: no-erfc, in " in long


@pytest.mark.parametrize(
    "detail",
    [
        "Exporting the operator 'aten::sinh' to ONNX opset version 20 is not supported",
        "NotImplementedError: PyTorch convert function for op 'alias' not implemented.",
        "error: 'vhlo.sort_v1' op is not part of the vhlo support yet.",
    ],
)
def test_an_op_that_is_missing_for_jax_or_torch_counts_as_refused(detail):
    assert state(raised(detail, "known"), Kind.VALUES) == "unsupported"
