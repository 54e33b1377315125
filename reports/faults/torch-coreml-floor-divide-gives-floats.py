"""torch/coreml/evaluator: dtype at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from keras import ops


def build():
    x = keras.Input((4,), dtype="int32", name="a")
    x1 = keras.Input((4,), dtype="int32", name="b")
    y = ops.floor_divide(x, x1)
    return keras.Model([x, x1], {"y": y})


def inputs():
    return {"a": np.array([[-7, 7, -1, 6]], "int32"), "b": np.array([[2, -2, 3, 3]], "int32")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import torch

    model, data = build(), inputs()
    specs = [keras.InputSpec("int32", (None, 4), name="a"), keras.InputSpec("int32", (None, 4), name="b")]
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
    examples = tuple(map(keras.ops.ones, [(2, 4), (2, 4)], dtypes))
    traced = torch.jit.trace(module, examples, check_trace=False)
    sizes = [[n if isinstance(n, int) else ct.RangeDim(*n) for n in shape] for shape in (((1, 4096, 1), 4), ((1, 4096, 1), 4))]
    dtypes = [example.numpy().dtype.type for example in examples]
    types = list(map(ct.TensorType, ["a", "b"], sizes, dtypes))
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    named = list(map(ct.TensorType, ["y"]))
    converted = ct.convert(traced, "pytorch", types, named, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/converted.mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    arrays = {port.name: port.type.multiArrayType for port in saved.get_spec().description.output}
    dtypes = {name: a.ArrayDataType.Name(a.dataType).lower() for name, a in arrays.items()}
    expected, actual = keras.ops.convert_to_numpy(keras.tree.flatten(model([data["a"], data["b"]], training=False))[0]).dtype.name, dtypes["y"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
