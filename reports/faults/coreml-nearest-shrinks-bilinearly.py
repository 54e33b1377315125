"""coreml/evaluator: values at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((4, 4, 1), name="x")
    y = layers.Resizing(height=2, width=2, interpolation="nearest")(x)
    return keras.Model(x, {"out": y})


def inputs():
    return {"x": np.array([[[[0.0], [1.0], [5.0], [0.0]], [[1.0], [5.0], [0.0], [1.0]], [[5.0], [0.0], [1.0], [5.0]], [[0.0], [1.0], [5.0], [0.0]]]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import tensorflow as tf
    from coremltools.converters.mil.frontend.milproto.load import load as load_program
    from coremltools.converters.mil.mil import Builder, Function
    from coremltools.converters.mil.mil.types import nptype_from_builtin

    def _scaled(size, factor):
        # The factor is a float32, and so is the product that the op rounds down.
        return int(np.float32(size) * np.float32(factor))
    def _grid(old, new, mode):
        """Where each sample lies on the old axis."""
        steps = np.arange(new)
        if mode == "UNALIGN_CORNERS":
            return (steps + 0.5) * old / new - 0.5
        if mode == "OFFSET_CORNERS":
            return (steps + 0.5) * max(1, old - 1) / new
        if mode == "DEFAULT":
            return steps * old / new
        if new == 1 and mode == "ALIGN_CORNERS":
            return np.array([(old - 1) / 2])
        return steps * (old - 1) / max(1, new - 1)
    OPS = {}
    def op(function):
        OPS[function.__name__.removesuffix("_")] = function
        return function
    @op
    def resize_bilinear(
        x, target_size_height = 1, target_size_width = 1, sampling_mode = "DEFAULT"
    ):
        for axis, new in ((-2, int(target_size_height)), (-1, int(target_size_width))):
            old = x.shape[axis]
            grid = np.clip(_grid(old, new, sampling_mode), 0, old - 1)
            low, high = (np.take(x, side(grid).astype(int), axis) for side in (np.floor, np.ceil))
            x = low + (high - low) * (grid % 1).reshape((-1,) + (1,) * (-1 - axis))
        return x
    @op
    def upsample_bilinear(
        x,
        scale_factor_height = 1,
        scale_factor_width = 1,
        align_corners = True,
        half_pixel_centers = None,
    ):
        mode = "STRICT_ALIGN_CORNERS" if align_corners else "UNALIGN_CORNERS"
        if not align_corners and half_pixel_centers is not None and not half_pixel_centers:
            mode = "DEFAULT"
        sizes = _scaled(x.shape[-2], scale_factor_height), _scaled(x.shape[-1], scale_factor_width)
        return resize_bilinear(x, *sizes, mode)
    model, data = build(), inputs()
    feed = {"x": data["x"]}
    specs = tf.TensorSpec((None, 4, 4, 1), "float32", "x")
    folder = tempfile.mkdtemp()
    def call(*inputs):
        return model(tf.nest.pack_sequence_as(specs, inputs), training=False)
    function = tf.function(call, input_signature=tf.nest.flatten(specs))
    traced = function.get_concrete_function()
    # Left to itself, the converter bounds dynamic dimensions at 2.
    types = [
        ct.TensorType(t.op.name, [ct.RangeDim(1, 4096) if n is None else n for n in t.shape])
        for t in traced.inputs[: len(traced.inputs) - len(traced.captured_inputs)]
    ]
    options = {"compute_precision": ct.precision["FLOAT32"], "skip_model_load": True}
    converted = ct.convert([traced], "tensorflow", types, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/" + "FLOAT32" + ".mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    by_the_docs = {"upsample_bilinear": upsample_bilinear}
    # coremltools' own value inference, op by op. On macOS, MLModel.predict does this.
    spec = saved.get_spec()
    main = load_program(spec, spec.specificationVersion, saved.weights_dir).functions["main"]
    known = {n: feed[n].astype(nptype_from_builtin(v.dtype)) for n, v in main.inputs.items()}
    def value(v):
        return [*map(value, v)] if isinstance(v, (tuple, list)) else known.get(v.name, v.val)
    with Function({}):
        for op in (op for op in main.operations if op.op_type != "const"):
            args = {name: value(v) for name, v in op.inputs.items()}
            if op.op_type in by_the_docs:
                known[op.outputs[0].name] = by_the_docs[op.op_type](**args).astype("float32")
                continue
            made = getattr(Builder, op.op_type)(**args)
            made = made if isinstance(made, (tuple, list)) else [made]
            known |= {old.name: new.val for old, new in zip(op.outputs, made, strict=True)}
            if any(new.val is None for new in made):
                break
    outputs = {var.name: value(var) for var in main.outputs}
    expected = np.array(tf.nest.flatten(model(data["x"], training=False))[0])
    actual = np.array(outputs["Identity"])
    if actual.dtype == object:
        print("cannot tell: it needs macOS, since coremltools cannot infer this value")
        raise SystemExit(2)
    print("expected", expected.ravel(), "\nactual  ", actual.ravel())
    raise SystemExit(int(not np.array_equal(actual, expected, equal_nan=True)))
