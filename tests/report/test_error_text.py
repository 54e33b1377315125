"""A toolchain's error is shown as one short line with its cause."""

from dataclasses import replace

import pytest

from kconform.core.finding import After
from kconform.report.error_text import brief
from made_reports import raised

NO_FLEX = "error: 'tf.{}' op is neither a custom op nor a flex op "
MISFUSED = "error: 'tfl.transpose' op perm tensor elements size is not equal to input tensor rank "


@pytest.mark.parametrize(
    ("detail", "line"),
    [
        (
            "ConverterError: Could not translate MLIR to FlatBuffer. "
            + "".join(map(NO_FLEX.format, ["Asin", "Asin", "Erf"] * 4))
            + "[in convert]",
            "ConverterError: no support for this use of Asin, Erf",
        ),
        (f"ConverterError: {MISFUSED * 6}[in convert]", f"ConverterError: {MISFUSED[7:-1]}"),
        (
            "RuntimeException: [ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : Non-zero status code "
            "returned while running Loop node. Name:'a/while' Status Message: Non-zero status code "
            "returned while running Squeeze node. Name:'a/b' Status Message: /src/squeeze.h:53 "
            "static Shape f(const Shape&) shape[i] == 1 was false. Dimension must be 1. [in run] "
            "in batch 2",
            "RuntimeException: Squeeze node: Dimension must be 1. in batch 2",
        ),
        (
            "RuntimeError: Check 'is_vector(a)' failed at src/mvn.cpp:104: While validating node "
            "'opset6::MVN MVN_8 (x[0]:f32[?])' with friendly_name 'MVN_8': Expected 1D tensor. "
            "[in moc_emit_ir]",
            "RuntimeError: Expected 1D tensor.",
        ),
        ("IndexError: list index out of range [in fuse]",) * 2,
        ("AssertionError [in fuse]",) * 2,
    ],
)
def test_what_is_left_of_an_error(detail, line):
    [finding] = raised(detail).findings
    assert brief(finding) == line
    assert brief(replace(finding, after=After.REMEDY)) == f"with a known issue remedied: {line}"


def test_a_long_message_of_no_known_form_keeps_both_its_ends():
    line = brief(raised(f"ValueError: must be {'float or ' * 70}but got int [in f]").findings[0])
    assert len(line) < 200
    assert line.startswith("ValueError: must be float") and line.endswith("but got int")


def test_the_tensors_of_a_cut_are_not_named():
    [finding] = raised("ValueError: no ['cut1_in0', 'cut1_in1', 'x'] for cut_12_out3").findings
    assert brief(finding) == "ValueError: no [<at a cut-out layer>, 'x'] for <at a cut-out layer>"
