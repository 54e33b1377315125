"""`export --explicit-state`: streams on the raw runtimes, with the state fed back by the caller."""

import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

pytestmark = [pytest.mark.toolchains, pytest.mark.xdist_group("tensorflow")]

RECURRENT = """
    def build():
        keras.utils.set_random_seed(3)
        frame = keras.Input(batch_shape=(1, 1, 3), name="frame")
        h = layers.LSTM(4, stateful=True, return_sequences=True, name="memory")(frame)
        h = layers.GRU(4, stateful=True, name="gate")(h)
        return keras.Model(frame, {"z": layers.Dense(2)(h), "a": h})
"""
ASSIGNED = """
    class Smooth(layers.Layer):
        def build(self, shape):
            self.level = self.add_weight((3,), "ones", trainable=False, name="level")
            self.calls = tf.Variable(5, trainable=False)

        def call(self, x):
            {update}
            self.calls.assign_add(1)
            return x - self.level / tf.cast(self.calls, tf.float32)

    def build():
        frame = keras.Input(batch_shape=(1, 1, 3), name="frame")
        return keras.Model(frame, {{"z": Smooth(name="smooth")(frame)}})
"""
SMOOTH = ASSIGNED.format(update="self.level.assign(0.9 * self.level + 0.1 * x[0, 0])")


def opened(path):
    """Return a file's call, and zeros for each of its inputs."""
    if path.endswith(".tflite"):
        from ai_edge_litert.interpreter import Interpreter

        run = Interpreter(path).get_signature_runner()
        ports = run.get_input_details().items()
        return run, {name: np.zeros(port["shape"], port["dtype"]) for name, port in ports}
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_outputs()]
    dtypes = {"tensor(float)": "float32", "tensor(int32)": "int32"}
    zeros = {port.name: np.zeros(port.shape, dtypes[port.type]) for port in session.get_inputs()}
    return lambda **feed: dict(zip(names, session.run(None, feed), strict=True)), zeros


@pytest.mark.parametrize(
    ("source", "state"),
    [
        (RECURRENT, ["memory_state_0", "memory_state_1", "gate_state"]),
        (SMOOTH, ["smooth_level", "smooth_calls"]),
    ],
    ids=["recurrent", "assigned"],
)
def test_a_stream_from_zeros_gives_what_keras_gives(command, write_case, source, state):
    case, paths = write_case(source), ("m.tflite", "m.onnx")
    code, out, _ = command("export", case, *paths, "--explicit-state", "--range=-9:9")
    assert code == 0, out
    assert "pass each output S_next back as S" in out and "domain: frame -9:9" in out
    frames = np.random.default_rng(1).normal(size=(60, 1, 1, 3)).astype("float32")
    model = runpy.run_path(str(case))["build"]()
    expected = [model(frame)["z"].numpy() for frame in frames]
    for path in paths:
        run, feed = opened(path)
        assert list(feed) == ["frame", *state] or path.endswith(".tflite")
        assert sorted(feed) == sorted(["frame", *state])
        for frame, wanted in zip(frames, expected, strict=True):
            given = run(**{**feed, "frame": frame})
            feed = {name: given[f"{name}_next"] for name in state}
            np.testing.assert_allclose(given["z"], wanted, atol=1e-5)


def test_the_stream_has_200_different_frames_each_with_its_state(make_case):
    from contextlib import closing
    from dataclasses import replace

    from kconform.worker.model.subject import Subject

    case = make_case(SMOOTH)
    with closing(Subject(replace(case, setup=replace(case.setup, explicit_state=True)))) as made:
        feeds = made.feeds[:200]
    assert len({feed["frame"].tobytes() for feed in feeds}) == 200
    assert [feed["smooth_calls"] for feed in feeds] == list(range(200))


def test_a_refusal_over_state_gives_a_command_that_works(command, write_case):
    code, out, _ = command("export", write_case(SMOOTH), "m.onnx")
    [line] = (line for line in out.splitlines() if "works: kconform" in line)
    assert code == 1 and line.endswith("m.onnx --explicit-state"), out
    assert not Path("m.onnx").exists()
    assert command(*shlex.split(line.split("works: kconform")[1]))[0] == 0


def test_a_file_with_hidden_state_says_truly_how_to_reset_it(command, write_case):
    from ai_edge_litert.interpreter import Interpreter

    code, out, _ = command("export", write_case(SMOOTH), "m.tflite")
    assert code == 0 and "make a new Interpreter" in out, out
    frame, interpreter = np.ones((1, 1, 3), "float32"), Interpreter("m.tflite")
    run = interpreter.get_signature_runner()
    first = run(frame=frame)["z"]
    interpreter.reset_all_variables()
    assert not np.array_equal(run(frame=frame)["z"], first)
    np.testing.assert_array_equal(opened("m.tflite")[0](frame=frame)["z"], first)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (RECURRENT.replace("stateful=True, ", ""), "finds no state"),
        (
            ASSIGNED.format(
                update="tf.cond(x[0, 0, 0] > 0, lambda: self.calls.assign_add(2), "
                "lambda: self.calls.assign_add(3))"
            ),
            "'smooth_calls', which is written inside a loop or a branch",
        ),
        (
            ASSIGNED.format(update="self.level.assign(tf.maximum(self.level, x[0, 0]))").replace(
                '"ones"', "keras.initializers.Constant(-1e9)"
            ),
            "rounding would lose its values",
        ),
    ],
    ids=["none", "branch", "far start"],
)
def test_state_that_cannot_be_made_explicit_is_refused(command, write_case, source, words):
    code, _, error = command("export", write_case(source), "m.onnx", "--explicit-state")
    assert code == 2 and words in error, error
    assert not Path("m.onnx").exists()
