"""In fp16, mere rounding is no finding: neither that of a remedy's ops, nor of hidden weights."""

import pytest

from kconform.routes import ROUTES

MODEL = """
def build():
    x = keras.Input(batch_shape=(1, 8), name="x")
    return keras.Model(x, {{"y": {}}})

def inputs():
    return {{"x": np.array([{}], "float32")}}
"""
EDGES = [0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -2.5, -3.0]


@pytest.fixture
def in_fp16(real_checker, make_case):
    def verdict(expression, values=EDGES):
        case = make_case(MODEL.format(expression, values))
        return real_checker.check(case, ROUTES["coreml_fp16"], "evaluator").verdict

    return verdict


def test_a_remedy_that_rounds_more_than_its_op_is_set_aside(in_fp16):
    verdict = in_fp16("ops.gelu(x, approximate=False)")
    assert [finding.known for finding in verdict.findings] == ["coreml-exact-gelu"]
    assert "erfc_by_erf does not keep this model's values, and was not used" in verdict.notes


def test_the_sines_of_a_fourier_transform_are_rounded_too(in_fp16):
    verdict = in_fp16("ops.rfft(x)[0]", [0.0, 0.5, -0.5, 1.0, -1.0, 2.5, -2.5, 1.5])
    assert verdict.aspects["values"] == "pass" and verdict.worst.allowance < 0.01


@pytest.mark.parametrize("function", ["arcsinh", "arccosh"])
def test_the_inverse_hyperbolic_functions_do_not_overflow_with_their_remedy(in_fp16, function):
    verdict = in_fp16(f"ops.{function}(x)", [1.5, 2.0, 3.0, 20.0, 110.0, 300.0, 1e4, 6e4])
    assert not verdict.new and verdict.remedied.aspects["values"] == "pass"
