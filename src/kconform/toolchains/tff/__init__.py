"""TensorFlow Federated. Its routes train the model, and its executor listens on every interface."""

from kconform.core.route import Route
from kconform.core.toolchain import Device, Package, Toolchain

TOOLCHAIN = Toolchain(
    "tff",
    __name__,
    routes=(
        Route("tff", "convert:tff_variables", quick=False, listens=True, trains=True),
        Route("tff_functional", "convert:tff_functional", quick=False, listens=True, trains=True),
    ),
    devices=(Device("cpu", "TensorFlow Federated's local executor"),),
    packages=(Package("tensorflow-federated", "google-parfait/tensorflow-federated"),),
    converter="tensorflow-federated",
    runtime="tensorflow-federated",
    needs=("tensorflow-federated",),
)
