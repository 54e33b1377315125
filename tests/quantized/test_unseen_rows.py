"""Fitness is measured on rows that calibration never saw, and says how sure it is."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

from kconform.core.confidence import at_most, rows_to_show
from kconform.core.fitness import Limits

REGRESSOR = """
def build():
    keras.utils.set_random_seed(0)
    x = keras.Input((8,), name="x")
    return keras.Model(x, {"y": layers.Dense(1)(layers.Dense(32, activation="relu")(x))})
"""
LATER = """
import json, case, numpy as np
from scripts.runtimes import LOADERS

x = np.random.default_rng(1).normal(size=(1000, 8)).astype("float32")
keras = np.array(case.build()(x)["y"])
files = (LOADERS[suffix](f"m{suffix}")({"x": x})["y"] for suffix in (".tflite", ".onnx"))
given = np.ptp(case.build()(np.load("x.npy"))["y"])
figures = [((np.abs(y - keras) / np.ptp(keras)).tolist(), float(np.ptp(y) / given)) for y in files]
print(json.dumps(figures))
"""


def rows(count):
    return np.random.default_rng(0).normal(size=(count, 8)).astype("float32")


def test_the_bounds_are_those_of_clopper_and_pearson():
    assert at_most(0, 50) == pytest.approx(1 - 0.05 ** (1 / 50), abs=1e-6)
    bound = at_most(2 / 30, 30)
    chance = sum(math.comb(30, k) * bound**k * (1 - bound) ** (30 - k) for k in range(3))
    assert chance == pytest.approx(0.05, abs=1e-5) and at_most(1, 30) == 1


@pytest.mark.parametrize(("least", "needed"), [(None, 29), (0.5, 29), (0.99, 299), (1, None)])
def test_a_stricter_limit_needs_more_rows(least, needed):
    assert Limits(min_agreement=least).rows_needed == needed
    assert at_most(0, rows_to_show(0.01)) <= 0.01 < at_most(0, rows_to_show(0.01) - 1)


HALVES = """
import json, numpy as np
from kconform.worker.model.batches import Batch
from kconform.worker.model.holdout import LEAST_BATCHES, half_held_out

shares, classes = [], set()
for count in range(58, 200):
    step = count // LEAST_BATCHES
    batches = [Batch({"x": np.arange(count)[at : at + step]}) for at in range(0, count, step)]
    held = [n for b in half_held_out(batches, False) if b.held_out for n in b.feed["x"]]
    shares.append(len(held) / count)
    classes.add(len({10 * n // count for n in held}))
single = half_held_out([Batch({"x": np.array([n])}) for n in range(100)], False)
odd = sum(int(batch.feed["x"][0]) % 2 for batch in single if batch.held_out)
print(json.dumps([min(shares), max(shares), sorted(classes), odd]))
"""


def test_half_of_the_rows_are_held_out_in_whatever_order_they_come(script):
    least, most, sorted_classes, odd_rows = script(HALVES)
    assert 0.5 <= least <= most < 0.56 and min(sorted_classes) >= 9 and 20 <= odd_rows <= 30


@pytest.mark.parametrize(
    ("given", "flags", "message"),
    [
        (rows(4), ["--quantize=int8"], "needs 58 rows: 29 to calibrate on"),
        (rows(57), ["--quantize=16x8"], "there are 57"),
        (np.tile(rows(4), (25, 1)), ["--quantize=int8"], "copies"),
        (rows(28), ["--quantize=dynamic"], "needs 29 rows"),
        (rows(100), ["--quantize=int8", "--min-agreement=99%"], "needs 598 rows"),
        (rows(100), ["--quantize=int8", "--min-agreement=100%"], "no number of rows"),
        (None, ["--quantize=dynamic"], "give --inputs"),
    ],
)
def test_too_few_rows_give_no_file(command, write_case, given, flags, message):
    if given is not None:
        np.save("x.npy", given)
        flags = [*flags, "--inputs=x.npy"]
    code, _, err = command("export", write_case(REGRESSOR), "m.tflite", *flags)
    assert code == 2 and message in err and not Path("m.tflite").exists(), err


def test_the_figures_of_the_fewest_rows_hold_on_later_ones(command, write_case, script):
    np.save("x.npy", rows(58))
    arguments = "m.tflite", "m.onnx", "--quantize=int8", "--inputs=x.npy", "--report-dir=r"
    code, out, _ = command("export", write_case(REGRESSOR), *arguments)
    assert code == 0 and out.count("on 30 rows that it never saw") == 2, out
    assert out.count("with 95% confidence: at most 9.5% of rows are lost") == 2
    worst = re.findall(r"worst error (\S+)% of its range", out)
    for (errors, span), percent in zip(script(LATER), worst, strict=True):
        assert (np.array(errors) > float(percent) / 100).mean() < 0.095
        # An output's range has room for more than all the given rows span.
        assert span > 1.05
    [file, _] = json.loads(Path("r/run.json").read_text())["files"]
    assert file["quantized"]["size"] == file["size"] == Path("m.tflite").stat().st_size


def test_calibration_never_sees_the_rows_that_are_held_out(command, write_case):
    x = rows(100)
    # The second batch of five is held out.
    x[5:10] *= 20
    np.save("x.npy", x)
    arguments = "--route=litert_int8", "--device=cpu", "--inputs=x.npy", "--max-error=10%"
    code, out, _ = command("check", write_case(REGRESSOR), *arguments)
    assert code == 1 and "outside the calibrated range" in " ".join(out.split()), out


def test_check_says_when_its_figures_are_from_the_rows_of_calibration(command, write_case):
    np.save("x.npy", rows(4))
    arguments = "--route=litert_int8", "--device=cpu", "--inputs=x.npy"
    code, out, _ = command("check", write_case(REGRESSOR), *arguments)
    assert code == 0 and "which flatter it" in out and "confidence" not in out
