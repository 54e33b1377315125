"""Routes with planted faults. Workers import this module; `onnx__swapped` is onnx with `swapped`.

A fault either changes the model before a real route gets it, or changes what the route gives.
"""

import ctypes
import importlib
import os
import re
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from kconform.core.finding import Stage
from kconform.core.patterns import Action, TraceChange
from kconform.core.precision import FP32
from kconform.judge.evidence import Answer, Port
from kconform.judge.training import Trained
from kconform.processes import supervisor_main
from kconform.remedies import predictions
from kconform.remedies.rules import Rule
from kconform.routes import ROUTES
from kconform.toolchains.tensorflow import run as tensorflow_runtime
from kconform.worker.cache import Prepared
from kconform.worker.export import numbered
from kconform.worker.job import Placement
from kconform.worker.model import facts, stored
from kconform.worker.model.network import network_of, refs_in
from kconform.worker.model.subject import Subject
from kconform.worker.reference import training
from kconform.worker.trace import changes
from kconform.worker.trace.traces import trace_of


def __getattr__(name):
    route, _, fault = name.partition("__")
    if route not in ROUTES:
        raise AttributeError(name)
    module, _, function = ROUTES[route].driver.partition(":")
    driver = getattr(importlib.import_module(module), function)
    # An export's driver gets its way before the job.
    return lambda *given: globals()[fault](given[-1], partial(driver, *given[:-1]))


def _answers(change):
    def fault(job, driver):
        artifact = driver(job)
        return replace(artifact, run=lambda arrays: change(artifact.run(arrays)))

    return fault


def _values(change):
    def changed(answer):
        values = change([port.value for port in answer.outputs])
        ports = [
            replace(port, value=value) for port, value in zip(answer.outputs, values, strict=False)
        ]
        return Answer(ports, answer.losses)

    return _answers(changed)


def _source(pattern, replacement):
    def fault(job, driver):
        case = job.subject.case
        edited = replace(case, source=re.sub(pattern, replacement, case.source))
        return driver(replace(job, subject=Prepared(edited).subject))

    return fault


def _scaled(value):
    return value * np.float32(1.001) if value.dtype.kind == "f" else value


swapped = _values(lambda values: values[::-1])
tenth_of_a_percent = _values(lambda values: [_scaled(value) for value in values])
a_twentieth_of_a_percent = _values(lambda values: [values[0] * np.float32(1.0005), *values[1:]])
one_percent = _values(lambda values: [value * np.float32(1.01) for value in values])
five_percent = _values(lambda values: [value * 1.05 for value in values])
one_ulp = _values(lambda values: [np.nextafter(value, np.float32(9)) for value in values])
widened = _values(lambda values: [value.astype("float64") for value in values])
last_output_lost = _values(lambda values: values[:-1])
batch_of_two_only = _values(lambda values: [value[:2] for value in values])
lost_penalty = _answers(lambda answer: replace(answer, losses=answer.losses[:-1]))
halved_penalty = _answers(lambda answer: replace(answer, losses=[x / 2 for x in answer.losses]))
renamed = _answers(
    lambda answer: replace(
        answer, outputs=[Port(("out",), answer.outputs[0].value), *answer.outputs[1:]]
    )
)
trip_too_few = _source(r"i < (\d+)", lambda match: f"i < {int(match[1]) - 1}")
slice_off_by_one = _source(r"\[:, 1:3\]", "[:, 2:4]")
unrolled = _source(r"unroll=False", "unroll=True")


def renamed_input(job, driver):
    artifact = driver(job)
    return replace(artifact, inputs=[Port(("arg0",)), *artifact.inputs[1:]])


def _miscompiled(op, rewrite):
    """As if the converter wrote one op of the trace wrongly, and all others as ever."""

    def fault(job, driver):
        subject, planted = job.subject, Rule({op: rewrite})
        case = subject.case.with_changes([TraceChange(Action.PREDICT, None)])
        with mock.patch.object(changes, "rule", lambda name: planted):
            try:
                subject, _ = changes.changed(subject, trace_of(subject, False), case)
            except changes.CannotChange:
                return driver(job)
        return driver(replace(job, subject=subject))

    return fault


def _rounded_up(node, a, b):
    return tf.cast(tf.math.ceil(tf.cast(a, tf.float32) / tf.cast(b, tf.float32)), a.dtype)


division_rounds_up = _miscompiled("FloorDiv", _rounded_up)
one_hot_of_magnitude = _miscompiled(
    "OneHot", lambda node, ids, *rest: node.again(abs(ids) - 1, *rest)
)
reciprocal_does_nothing = _miscompiled("Reciprocal", lambda node, x: x * 1.0)
nearest_takes_the_corner = _miscompiled("ResizeNearestNeighbor", lambda node, x, size: x[:, :2, :2])
nearest_is_bilinear = _miscompiled("ResizeNearestNeighbor", predictions.bilinear)


def features_renamed(job, driver):
    """No fault: Core ML's one output gets its name back, as its known issue advises."""
    import coremltools as ct

    convert = ct.convert

    def renaming(*args, **options):
        model = convert(*args, **options)
        spec = model.get_spec()
        ct.utils.rename_feature(spec, "Identity", "score")
        return ct.models.MLModel(spec, weights_dir=model.weights_dir, skip_model_load=True)

    with mock.patch.object(ct, "convert", renaming):
        return driver(replace(job, subject=Subject(job.subject.case)))


def _ops(job):
    return [site.op for site in facts.sites(job.subject)]


def sine_off(job, driver):
    """As if the converter had a poor sine."""
    with mock.patch.object(tf.math, "sin", lambda x: tf.raw_ops.Sin(x=x) * 1.01):
        return driver(replace(job, subject=Subject(job.subject.case)))


def no_softmax(job, driver):
    def refuse():
        if "layers.Softmax" in _ops(job):
            raise ValueError("No Op registered for Softmax")

    job.step(Stage.CONVERT, refuse)
    return driver(job)


def bad_fusion(job, driver):
    """Wrong only where a cosine feeds a Dense layer and is no output itself."""
    network = network_of(job.subject.model)
    cosines = {c.results[0] for c in network.calls if facts.op_name(c.operation) == "ops.cos"}
    hidden = cosines - set(refs_in(network.outputs))
    fused = any(hidden & set(c.operands) for c in network.calls if hasattr(c.operation, "units"))
    return five_percent(job, driver) if fused else driver(job)


def claims_fp32(job, driver):
    return replace(driver(job), precision=FP32)


def cpu_as_gpu(job, driver):
    artifact = driver(replace(job, subject=Subject(job.subject.case)))
    with mock.patch.object(tensorflow_runtime, "GPU", "CPU:0"):
        return tensorflow_runtime.placed(replace(job, device="gpu"), artifact)


def absent_gpu(job, driver):
    return driver(replace(job, device="gpu"))


def apple(job, driver, factor=1):
    """A stand-in for Core ML's `predict`, which takes its numbers from Keras."""
    from kconform.toolchains.coreml import run as coreml

    def load(package, unit):
        saved = coreml.read(package)
        saved.predict = lambda feed: {"Identity": job.subject.model(feed["x"])["y"] * factor}
        return saved

    with mock.patch.object(coreml, "load", load):
        return driver(replace(job, device="cpu"))


def apple_off(job, driver):
    return apple(job, driver, 1.01)


def output_types(sources):
    """Not a fault: the shapes and dtypes that Keras gives for each case."""
    types = []
    for source in sources:
        case = {}
        exec(source, case)
        model, feed = case["build"](), case["inputs"]()
        given = [tf.constant(feed[tensor.name]) for tensor in model.inputs]
        outputs = model(given if len(given) > 1 else given[0], training=False)
        types.append({key: [list(t.shape), t.dtype.name] for key, t in outputs.items()})
    return types


def set_size_of_large_inputs(size):
    """Not a fault. Gives the size that it replaces."""
    before, stored.LARGE = stored.LARGE, size
    return before


def dropped_bias(job, driver):
    subject = Subject(job.subject.case)
    for weight in subject.model.weights:
        if weight.name == "bias":
            weight.assign(np.zeros(weight.shape))
    return driver(replace(job, subject=subject))


def crash(job, driver):
    print("last words of the converter")
    job.step(Stage.CONVERT, ctypes.string_at, 0)


def crash_at_sin_or_cos(job, driver):
    ops = {op.type for op in trace_of(job.subject, False).function.graph.get_operations()}
    return crash(job, driver) if ops & {"Sin", "Cos"} else driver(job)


def wrong_with_many_inputs(job, driver):
    return five_percent(job, driver) if len(job.subject.inputs) > 3 else driver(job)


def crash_in_a_used_worker(job, driver):
    if os.environ.get("USED"):
        os.abort()
    os.environ["USED"] = "1"
    return driver(job)


def wrong_unless_remedied(job, driver):
    return driver(job) if job.subject.case.remedies else tenth_of_a_percent(job, driver)


def wrong_in_a_used_worker(job, driver):
    used, os.environ["SOILED"] = os.environ.get("SOILED"), "1"
    return tenth_of_a_percent(job, driver) if used else driver(job)


def hang(job, driver):
    artifact = driver(job)
    print(f"pid {os.getpid()}")
    # Holds the GIL and ignores signal handlers, like a runaway loop in a runtime.
    sleep = ctypes.PyDLL(None).sleep
    return replace(artifact, run=lambda arrays: job.step(Stage.RUN, sleep, 3600))


def killed(job, driver):
    """The case's `moment` function may end the process, as somebody else could."""
    moment = job.subject.module.moment
    job.step(Stage.CONVERT, moment, "convert")
    artifact = driver(job)

    def placement():
        moment("judging")
        return Placement(True)

    return replace(artifact, placement=placement)


def littering_quantizer(job, driver):
    """As onnxruntime 1.12's, which leaves a file in the working directory."""
    from onnxruntime import quantization

    real = quantization.quantize_static

    def littering(*args, **options):
        Path("augmented_model.onnx").touch()
        real(*args, **options)

    before = Path.cwd()
    with mock.patch.object(quantization, "quantize_static", littering):
        artifact = driver(job)
    assert Path.cwd() == before and (job.folder / "augmented_model.onnx").exists()
    return artifact


def own_bug(job, driver):
    return {}["a bug in a driver, outside any step"]


def listener(job):
    """A route that, like TFF, leaves a child listening. It refuses to outside a private network."""
    network = str(Path("/proc/self/ns/net").readlink())
    if network == os.environ["OUTER_NETWORK"]:
        raise RuntimeError("no private network")
    serve = (
        "import socket, time\n"
        "with socket.create_server(('', 0)) as server:\n"
        "    print(server.getsockname()[1], flush=True)\n"
        "    time.sleep(600)"
    )
    child = subprocess.Popen([sys.executable, "-c", serve], stdout=-1, start_new_session=True)
    socket.create_connection(("127.0.0.1", int(child.stdout.readline()))).close()
    return job.step(Stage.RUN, int, network)


def by_keras(job, change=lambda model: None, rate=1.0):
    """Federated averaging with Keras' own `train_on_batch`, which needs no TFF."""
    reference, average = training.training_reference(job), 0
    rows = [len(x) for x, _ in reference.clients]
    for (x, labels), count in zip(reference.clients, rows, strict=True):
        model = Subject(job.subject.case).model
        change(model)
        loss = lambda _, y, labels=labels: training.SquaredError()(labels, y)  # noqa: E731
        optimizer = tf.keras.optimizers.legacy.SGD(training.RATE * rate)
        model.compile(optimizer, loss, run_eagerly=True)
        model.train_on_batch(x, np.zeros(count))
        weights = np.empty(len(model.trainable_weights), object)
        weights[:] = [weight.numpy() for weight in model.trainable_weights]
        average += weights * (count / sum(rows))
    return Trained(reference.step, list(average))


def by_keras_too_fast(job):
    return by_keras(job, rate=1.001)


def by_keras_less_one_penalty(job):
    return by_keras(job, lambda model: model.layers[-1]._callable_losses.clear())


def old_onnx(job, driver):
    with mock.patch.dict(sys.modules, {"onnx.reference": None}):
        return driver(job)


def overshoot(job, driver):
    trained = driver(job)
    pairs = zip(trained.step.before, trained.weights, strict=True)
    return replace(trained, weights=[new + (new - old) / 1000 for old, new in pairs])


def executor_killed(job, driver):
    """Once, TFF's executor is killed while the route waits."""
    trained, note = driver(job), Path(os.environ["NOTE"])
    if not note.exists():
        note.touch()
        [executor] = supervisor_main._children()
        os.kill(executor, signal.SIGKILL)
        job.step(Stage.RUN, time.sleep, 3600)
    return trained


def no_memory(job, driver):
    job.step(Stage.CONVERT, np.zeros, 2**58)


def usual_way_refuses(job, driver):
    if driver.args == ("onnx",):
        job.attempt(Stage.CONVERT, int, "a refusal that nobody has recorded")
    return driver(job)


def file_renamed_afterwards(job, driver):
    """The export judges a right file, and hands over another."""
    import onnx

    artifact, path = driver(job), numbered.folder_of(job) / "model.onnx"
    model, name = onnx.load(path), job.wanted.outputs[0].name
    [maker] = (node for node in model.graph.node if name in node.output)
    maker.output[0] = model.graph.output[0].name = "other"
    onnx.save(model, path)
    return artifact
