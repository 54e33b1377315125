"""TensorFlow itself: traced functions, frozen graphs and SavedModel."""

from __future__ import annotations

from pathlib import Path

from kconform.core.files import first_bytes
from kconform.core.route import Route
from kconform.core.toolchain import NEEDS_GPU, Device, FileFormat, Package, Toolchain


def _find(path: Path, start: bytes) -> Path | None:
    """Return the folder of a SavedModel, given that folder or its `saved_model.pb`."""
    folder = path.parent if path.name == "saved_model.pb" else path
    if not (folder / "saved_model.pb").is_file():
        return None
    # This raises if the file is empty or a Git LFS pointer.
    first_bytes(folder / "saved_model.pb")
    return folder


SAVED_MODEL = FileFormat(
    "SavedModel",
    "a SavedModel",
    _find,
    f"{__name__}.saved_model:from_file",
    f"{__name__}.graph:read",
)

TOOLCHAIN = Toolchain(
    "tensorflow",
    __name__,
    routes=(
        Route("concrete", "functions:concrete", main=True),
        Route("frozen", "frozen:frozen", graph_mode=True, base="concrete"),
        Route("xla", "functions:xla", quick=False, base="concrete"),
        Route("saved_model", "saved_model:saved_model", main=True, exports=True),
    ),
    devices=(
        Device("cpu", "TensorFlow's CPU kernels"),
        Device("gpu", "TensorFlow's first GPU, TF32 off", NEEDS_GPU, tensorflow_gpu=True),
    ),
    packages=(
        Package(
            "tensorflow",
            "tensorflow/tensorflow",
            ("Expected behaviour", "Reproduced on nightly"),
            also=("tensorflow-cpu", "tf-nightly", "tf-nightly-cpu"),
        ),
    ),
    converter="tensorflow",
    runtime="tensorflow",
    refusals=(r"_JIT: ([A-Z]\w+) \(No registered",),
    artifact=SAVED_MODEL,
)
