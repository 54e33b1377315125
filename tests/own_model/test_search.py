"""`check` and `--against` search the domain, and say on which input a conversion is wrong."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import kconform

SOFTPLUS = """
    def build():
        x, other = keras.Input((4,), name="x"), keras.Input((4,), name="other")
        return keras.Model({"x": x, "other": other}, {"y": ops.softplus(x), "z": other * 2})
"""
CHECK = ("--no-repro", "--report-dir=r")


def findings():
    lines = Path("r/results.jsonl").read_text().splitlines()
    return [finding for line in lines for finding in json.loads(line)["findings"]]


def test_a_finding_names_its_input_and_a_range_with_which_the_check_passes(command, write_case):
    litert = (write_case(SOFTPLUS), "--route=litert", "--device=xnnpack", *CHECK)
    code, out, _ = command("check", *litert)
    [finding] = findings()
    assert (code, finding["searched"], finding["known"]) == (1, True, "litert-softplus-overflows")
    advice = re.search(r"with x from -1000 to 1000; --range (\S+) rules it out$", finding["detail"])
    assert advice[1] == "x=-10:10" and advice[0] in out
    assert command("check", *litert, f"--range={advice[1]}")[0] == 0


def test_a_range_widens_the_domain_and_never_excuses_a_sample(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((4,), name="x")
            return keras.Model(x, {"y": ops.softplus(x * 1e-7)})
    """)
    asked = {"routes": ["litert"], "devices": ["xnnpack"]}
    assert kconform.check(case, **asked).conforms
    [found] = kconform.check(case, ranges={"x": (-1e10, 1e10)}, **asked).findings
    large = np.full((1, 4), 1e10)
    [given] = kconform.check(case, ranges={"x": (0, 1)}, inputs=large, **asked).findings
    assert (found.searched, given.searched, found.known) == (True, False, given.known)


def test_rounding_at_large_values_is_no_finding_under_an_absolute_limit(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((64,), name="x")
            return keras.Model(x, {"y": ops.softplus(layers.Dense(8)(x))})
    """)
    assert command("export", case, "m.onnx", "m.tflite", "m.xml", "--atol=1e-4")[0] == 0


def test_a_searched_finding_gets_a_script_that_shows_it(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((None, None, 1), name="x")
            return keras.Model(x, {"y": layers.Resizing(24, 24, interpolation="nearest")(x)})
    """)
    assert command("check", case, "--route=onnx", "--device=cpu", "--report-dir=r")[0] == 1
    explained = json.loads(Path("r/findings/onnx-nearest-on-an-edge/finding.json").read_text())
    assert findings()[0]["searched"] and explained["reproduction"] == "verified"


@pytest.mark.parametrize("ends", ["x=2:1", "x=0:inf", "x=nan:1", "x=1", "x=1:2:3", "x=a:b"])
def test_a_range_needs_two_finite_numbers_in_order(fresh_command, capfd, ends):
    with pytest.raises(SystemExit, match="2"):
        fresh_command("check", "model.keras", "--range", ends)
    assert "such as image=0:255" in capfd.readouterr().err


#: The wrong file has one of the faults that ordinary inputs leave unseen.
HEADS = """
    def build():
        wrong = globals().get("WRONG")
        keras.utils.set_random_seed(0)
        x = keras.Input((16,), name="x")
        h = layers.Dense(32, activation="relu")(x)
        wide = keras.initializers.RandomNormal(0, 2)
        low = keras.initializers.Constant(-15.0)
        classes = layers.Dense(100, "softmax", kernel_initializer=wide)
        labels = layers.Dense(20, "sigmoid", kernel_initializer=wide, bias_initializer=low)
        clamped = layers.ReLU(None if wrong == "clamp" else 6.0)(layers.Dense(4)(x * 0.1))
        model = keras.Model(x, {"class": classes(h), "label": labels(h), "clamp": clamped})
        if wrong == "class":
            classes.kernel.assign(classes.kernel.numpy()[:, [*range(7), 8, 7, *range(9, 100)]])
        if wrong == "label":
            labels.kernel.assign(labels.kernel.numpy() * (np.arange(20) != 3))
        return model
"""


@pytest.mark.parametrize("wrong", [None, "class", "label", "clamp"])
def test_without_samples_a_file_is_judged_on_each_class_label_and_clamp(command, write_case, wrong):
    other = write_case(f"{HEADS}    WRONG = {wrong!r}\n", "other")
    assert command("export", other, "m.onnx")[0] == 0
    code, out, _ = command("check", write_case(HEADS), "--against=m.onnx", *CHECK)
    assert code == bool(wrong), out
    assert [(f["output"], "searched" in f) for f in findings()] == [(wrong, False)] * bool(wrong)


def test_a_label_that_no_input_reaches_leaves_the_file_unjudged(command, write_case):
    case = write_case("""
        def build():
            keras.utils.set_random_seed(0)
            x = keras.Input((4,), name="x")
            bias = keras.initializers.Constant([0.0, 0.0, -30.0])
            y = layers.Dense(3, "sigmoid", bias_initializer=bias)(layers.Dense(4, "tanh")(x))
            return keras.Model(x, {"y": y})
    """)
    assert command("export", case, "m.onnx")[0] == 0
    code, out, _ = command("check", case, "--against=m.onnx", *CHECK)
    assert code == 2 and "reaches 1 of the 3 labels of output 0; give --inputs" in out
