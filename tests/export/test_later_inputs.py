"""An exported file is right on inputs that show a recorded fault, though it never saw them."""

import numpy as np

from written import order_on_raw_runtimes

#: Each output meets another fault, and none of them on the samples.
HAZARDS = """
    def build():
        ids = keras.Input(batch_shape=(4,), dtype="int32", name="ids")
        times = keras.Input(batch_shape=(4,), dtype="int32", name="times")
        x = keras.Input(batch_shape=(4,), name="x")
        count = ops.cast(ids, "float32")
        outputs = {
            "basket": ops.scatter(ids[:, None], x, (4,)),
            "mean": ops.where(count > 0, x / count, 0.0),
            "demand": ops.softplus(x),
            "ordered": ops.sort(times),
        }
        return keras.Model({"ids": ids, "times": times, "x": x}, outputs)

    def inputs():
        return {"ids": [1, 2, 3, 1], "times": [5, 1, 3, 2], "x": [0.0, -1.0, 2.0, 1.0]}
"""


def test_faults_that_the_samples_miss_get_their_remedies(command, write_case):
    code, out, _ = command("export", write_case(HAZARDS), "m.tflite", "m.onnx", "m.xml")
    assert code == 0 and "avoids" not in out, out
    x, times = np.float32([500, 3, -20, 7]), 1_700_000_000 + np.int32([50, 3, 20, 41])
    later = {"in/ids": np.int32([2, 0, 2, 1]), "in/times": times, "in/x": x}
    later["out/basket"] = np.float32([3, 7, 480, 0])
    later["out/mean"] = np.float32([250, 0, -10, 7])
    later["out/demand"] = np.logaddexp(x, 0)
    later["out/ordered"] = np.sort(times)
    np.savez("later.npz", **later)
    assert order_on_raw_runtimes("later.npz") == ["basket", "mean", "demand", "ordered"]


def test_ops_whose_operands_rule_a_fault_out_get_no_remedy(command, write_case):
    case = write_case("""
        def build():
            ids = keras.Input((4,), dtype="int32", name="ids")
            h = layers.LayerNormalization()(layers.Embedding(9, 4)(ids))
            kept = ops.where((ids != 0)[..., None], h, 0.0)
            length = ops.sum(ops.cast(ids != 0, "int32"), axis=1)
            return keras.Model(ids, {"y": kept, "length": length})
    """)
    code, out, _ = command("export", case, "m.tflite", "m.onnx", "m.xml", "m.mlpackage")
    assert code == 0 and "precaution" not in out, out
