"""A toolchain for tests/toolchains/test_adding_one.py. Its runtime multiplies by `--gain`."""

from kconform.core.options import RouteOption
from kconform.core.route import Route
from kconform.core.toolchain import Device, Package, SecondOpinion, Toolchain

TOOLCHAIN = Toolchain(
    "toy",
    __name__,
    routes=(Route("toy", "convert:toy", base="concrete"),),
    devices=(Device("cpu", "NumPy"),),
    packages=(Package("h5py", "example/toy"),),
    converter="tensorflow",
    runtime="h5py",
    needs=("h5py",),
    options=(RouteOption("gain", float, "X", "what to multiply the outputs by"),),
    second_opinions=(SecondOpinion("plain", "without the gain"),),
)
