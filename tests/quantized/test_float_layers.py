"""An unfit file gets the fewest layers left in floats."""

import re
import shutil
from pathlib import Path

import pytest

from kconform.core.fitness import PUT_OFF
from kconform.judge.quantized.fewest import fewest

CASES = Path(__file__).parents[1] / "cases"
LATER = """
import json, case, numpy as np
from scripts.runtimes import LOADERS

feed = case.inputs(seed=1)
keras = np.array(case.build()(feed["x"])["y"])
files = (LOADERS[suffix](f"m{suffix}")(feed)["y"] for suffix in (".tflite", ".onnx"))
print(json.dumps([float(np.abs(y - keras).max() / np.ptp(keras)) for y in files]))
"""


def groups(names):
    return [frozenset([name]) for name in names]


@pytest.mark.parametrize("needed", ["a", "c", "ac", "bh", "abcdefgh"])
def test_no_layer_that_is_found_can_be_spared(needed):
    assert fewest(groups("abcdefgh"), {}, frozenset(needed).issubset) == frozenset(needed)


def test_of_two_layers_that_would_do_the_cheaper_stays():
    def is_good(layers):
        return "c" in layers and not layers.isdisjoint("ab")

    assert fewest(groups("abc"), {"a": 1000, "b": 1}, is_good) == {"b", "c"}
    assert fewest(groups("abc"), {"a": 1, "b": 1000}, is_good) == {"a", "c"}


def test_the_search_may_find_nothing_and_asks_little():
    asked = []
    assert fewest(groups("abc"), {}, lambda layers: False) is None
    names = [f"{n:04}" for n in range(1000)]
    assert fewest(groups(names), {}, lambda some: asked.append(some) or "0700" in some) == {"0700"}
    assert len(asked) < 45


def test_a_sensitive_layer_stays_in_floats_and_is_named(command, script):
    shutil.copy(CASES / "raw_features.py", "case.py")
    arguments = "m.tflite", "m.onnx", "--quantize=int8", "--max-error=10%"
    code, out, _ = command("export", "case.py", *arguments)
    named = re.findall(r"left in floats, which \w+ [\d,]+ bytes: (.*)", out)
    assert code == 0 and named == ["standardize (layers.Normalization)"] * 2, out
    assert out.count("fit by --max-error 10%, on 100 unseen rows") == 2
    assert max(script(LATER)) < 0.1
    # The kernels take 73 kB in float32.
    assert all(Path(name).stat().st_size < 36_000 for name in arguments[:2])


def test_a_file_that_only_floats_would_make_fit_is_refused(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((40,), name="x")
            return keras.Model(x, {"y": layers.Dense(3)(layers.Dense(64, "relu")(x))})

        def inputs():
            return {"x": np.random.default_rng(0).normal(size=(60, 40)).astype("float32")}
    """)
    code, out, _ = command("export", case, "m.tflite", "--quantize=int8", "--max-error=0.01%")
    assert code == 1 and "no layers were found" in out and not Path("m.tflite").exists(), out
    assert "unfit by --max-error 0.01%, on 30 unseen rows" in out


def test_a_dynamic_onnx_file_keeps_a_layer_with_an_outlier_in_floats(command, write_case):
    """onnxruntime gives a whole tensor one scale, so a large feature drowns the others."""
    case = write_case("""
        def build():
            x = keras.Input((3, 8), name="x")
            first = layers.Dense(64, name="first")
            hidden = layers.EinsumDense("abc,cde->abde", (3, 4, 64))(first(x))
            first.kernel.assign(first.kernel * np.array([1e-4] + [1] * 7, "float32")[:, None])
            return keras.Model(x, {"y": hidden})

        def inputs():
            rows = np.random.default_rng(0).normal(size=(60, 3, 8)) * ([1e4] + [1] * 7)
            return {"x": rows.astype("float32")}
    """)
    code, out, _ = command("export", case, "m.onnx", "--quantize=dynamic")
    assert code == 0 and re.search(r"left in floats, .* bytes: first \(layers.Dense\)\n", out), out
    assert "on 30 rows that it never saw, after a search on 30 others" in out
    # The einsum's kernel takes 66 kB in float32.
    assert Path("m.onnx").stat().st_size < 33_000

    case.write_text(case.read_text().replace("(60, 3, 8)", "(40, 3, 8)"))
    code, out, _ = command("export", case, "few.onnx", "--quantize=dynamic")
    assert code == 1 and "with 58 different rows, the export would search" in out, out


def test_a_large_unfit_file_is_judged_in_full_if_no_layers_help(command, write_case):
    case = write_case("""
        def build():
            x = keras.Input((1024,), name="x")
            return keras.Model(x, {"y": layers.Dense(1100)(x)})

        def inputs():
            return {"x": np.random.default_rng(0).normal(size=(60, 1024)).astype("float32")}
    """)
    code, out, _ = command("export", case, "m.onnx", "--quantize=int8", "--max-error=0.01%")
    assert code == 1 and "no layers were found" in out, out
    # Only the full judgement ranks the layers.
    assert "rounding loses most in" in out and PUT_OFF.text not in out
