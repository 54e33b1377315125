"""torch/coreml/evaluator: dtype at compare. Exits 1 while the fault is there, and 0 once it is fixed."""

import os

if __name__ == "__main__":
    os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np


def build():
    x = keras.Input((4,), dtype="float64", name="x")
    y = x[:, 1:]
    return keras.Model(x, {"y": y})


def inputs():
    return {"x": np.array([[0.5478467492858172, -0.9208531449445188, -1.8361059042552212, -1.9338894578858836], [1.2530809568010897, 1.6510223091108869, 0.42654310306871945, 0.9179862439359936]], "float64")}


if __name__ == "__main__":
    import coremltools as ct
    import tempfile
    import torch

    model, data = build(), inputs()
    specs = keras.InputSpec("float64", (None, 4), name="x")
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
    examples = tuple(map(keras.ops.ones, [(2, 4)], dtypes))
    traced = torch.jit.trace(module, examples, check_trace=False)
    sizes = [[n if isinstance(n, int) else ct.RangeDim(*n) for n in shape] for shape in (((1, 4096, 2), 4),)]
    dtypes = [example.numpy().dtype.type for example in examples]
    types = list(map(ct.TensorType, ["x"], sizes, dtypes))
    options = {"compute_precision": ct.precision.FLOAT32, "skip_model_load": True}
    named = list(map(ct.TensorType, ["y"]))
    converted = ct.convert(traced, "pytorch", types, named, convert_to="mlprogram", **options)
    converted.save(package := f"{folder}/converted.mlpackage")
    saved = ct.models.MLModel(package, skip_model_load=True)
    arrays = {port.name: port.type.multiArrayType for port in saved.get_spec().description.output}
    dtypes = {name: a.ArrayDataType.Name(a.dataType).lower() for name, a in arrays.items()}
    expected, actual = keras.ops.convert_to_numpy(keras.tree.flatten(model(data["x"], training=False))[0]).dtype.name, dtypes["y"]
    print("expected", expected, "\nactual  ", actual)
    raise SystemExit(int(actual != expected))
