"""torch/coreml/evaluator: shape at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import layers


def build():
    x = keras.Input((2,), name="x")
    y = layers.ReLU()(x)
    y1 = layers.Dropout(rate=0.5)(y)
    return keras.Model(x, {"b": y1, "y": y})


def inputs():
    return {"x": np.array([[0.54784673, -0.92085314], [-1.836106, -1.9338895]], "float32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import torch

    model = build()
    specs = keras.InputSpec("float32", (None, 2), name="x")
    folder = tempfile.mkdtemp()
    class Flat(torch.nn.Module):  # type: ignore[misc]
        def __init__(self):
            super().__init__()
            self.model = model
        def forward(self, *inputs):
            tree = self.model(keras.tree.pack_sequence_as(specs, inputs), training=False)
            return tuple(tensor for tensor in keras.tree.flatten(tree) if tensor is not None)
    module = Flat().eval()
    dtypes = [spec.dtype for spec in keras.tree.flatten(specs)]
    examples = tuple(map(keras.ops.ones, [(2, 2)], dtypes))
    traced = torch.jit.trace(module, examples, check_trace=False)
    sizes = [[n if isinstance(n, int) else ct.RangeDim(*n) for n in shape] for shape in (((1, 4096, 2), 2),)]
    dtypes = [example.numpy().dtype.type for example in examples]
    types = list(map(ct.TensorType, ["x"], sizes, dtypes))
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    named = list(map(ct.TensorType, ["b", "y"]))
    converted = ct.convert(traced, "pytorch", types, named, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/converted.mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    names = {"inputs": [*saved.input_description], "outputs": [*saved.output_description]}
    expected, actual = 2, names["outputs"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(len(set(actual)) != expected))
