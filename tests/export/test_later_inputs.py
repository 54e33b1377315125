"""An exported file is right on inputs that show a recorded fault, though it never saw them."""

from pathlib import Path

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


def test_a_file_is_right_at_sizes_and_on_ids_that_it_was_never_shown(command, write_case):
    case = write_case("""
        def build():
            image = keras.Input((None, None, 1), name="image")
            seconds = keras.Input((), dtype="int32", name="seconds")
            outputs = {
                "cropped": layers.CenterCrop(4, 4)(image),
                "shrunk": layers.Resizing(6, 24, interpolation="nearest")(image),
                "doubled": layers.TimeDistributed(layers.Rescaling(2.0))(image),
                "minute": seconds // 60 % 60,
            }
            return keras.Model({"image": image, "seconds": seconds}, outputs)
    """)
    code, out, _ = command("export", case, "m.tflite", "m.onnx", "m.xml")
    assert code == 0, out
    seconds = np.int32([1_700_000_039, -(2**31)])
    large = np.random.default_rng(0).random((2, 20, 224, 1), "float32")
    for name, image in (("large", large), ("small", np.full((2, 3, 9, 1), 0.5, "float32"))):
        # As TensorFlow's kernel has it, in float32.
        rows, columns = (
            ((np.arange(new, dtype="float32") + 0.5) * np.float32(old / new)).astype(int)
            for new, old in zip((6, 24), image.shape[1:], strict=False)
        )
        later = {"in/image": image, "in/seconds": seconds, "out/minute": seconds // 60 % 60}
        enlarged = np.full((2, 4, 4, 1), 0.5, "float32")
        later["out/cropped"] = image[:, 8:12, 110:114] if image is large else enlarged
        later |= {"out/shrunk": image[:, rows][:, :, columns], "out/doubled": image * 2}
        np.savez(name, **later)
    assert len(order_on_raw_runtimes("large.npz", "small.npz")) == 4


def test_a_small_integer_is_divided_by_the_lowest_one(command, write_case):
    case = write_case("""
        def build():
            a, b = (keras.Input(batch_shape=(2,), dtype="int32", name=name) for name in "ab")
            return keras.Model([a, b], {"quotient": a // b, "rest": a % b})

        def inputs():
            return {"a": [4, -9], "b": [-2147483647, 2147483647]}
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 0 and "refined_division" in out, out


def test_a_fault_without_a_remedy_is_refused_with_the_range_that_gives_a_file(command, write_case):
    case = write_case("""
        def build():
            user = keras.Input((), dtype="int64", name="user")
            return keras.Model(user, {"row": layers.Embedding(1000, 2)(user % 1000)})
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 1 and "known issue openvino-int64-in-32-bits" in out and "in mod" in out
    assert f"with user from 0 to {2**63 - 1}; --range user=-2147483647:2147483647 rules" in out
    files = "m.xml", "m.onnx", "m.tflite", "m.mlpackage"
    code, out, _ = command("export", case, *files, "--range=user=0:2e9")
    assert code == 0 and out.count("domain: user 0:2000000000, wherever") == len(files), out
    for name in ("m.xml", "m.onnx", "m.tflite", "m.mlpackage/Data/com.apple.CoreML/model.mlmodel"):
        assert b'{"user": [0, 2000000000]}' in Path(name).read_bytes().replace(b"&quot;", b'"')


def test_an_int64_input_that_is_an_output_meets_the_same_known_issue(command, write_case):
    case = write_case("""
        def build():
            key = keras.Input(batch_shape=(2,), dtype="int64", name="key")
            return keras.Model(key, {"same": layers.Identity()(key)})
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 1 and "known issue openvino-int64-in-32-bits" in out, out


def test_an_unknown_id_whose_low_bits_are_a_known_one_is_found(command, write_case):
    case = write_case("""
        def build():
            user = keras.Input((1,), dtype="int64", name="user")
            number = layers.IntegerLookup(vocabulary=[7, 1234, 99_999])(user)
            return keras.Model(user, {"row": layers.Embedding(4, 2)(number)})
    """)
    code, out, _ = command("export", case, "m.xml")
    assert code == 1 and f"with user as in the samples plus {2**32}; --range" in out, out
    # One row at a time, it is as wrong, though the first row is an unknown id.
    np.save("ids.npy", np.int64([[5], [1234]]))
    code, out, _ = command("export", case, "m.xml", "--inputs=ids.npy", "--shape=1,1")
    assert code == 1 and f"with user as in the samples plus {2**32}; --range" in out, out


def test_state_that_repeating_one_batch_would_hide_is_refused_where_it_is_lost(command, write_case):
    case = write_case("""
        class Peak(layers.Layer):
            def build(self, shape):
                self.peak = self.add_weight(shape=(), initializer="zeros", trainable=False)

            def call(self, x):
                peak = ops.maximum(self.peak, ops.max(ops.abs(x)))
                self.peak.assign(peak)
                return x / (peak + 1e-6)

        def build():
            x = keras.Input(batch_shape=(1, 4), name="x")
            return keras.Model(x, {"y": Peak()(x)})
    """)
    code, out, _ = command("export", case, "m.tflite", "m.onnx")
    assert code == 1 and "m.tflite: written" in out and "onnx-stateful-rnn-forgets" in out, out
