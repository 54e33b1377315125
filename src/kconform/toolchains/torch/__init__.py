"""torch as a runtime, for the exported programs that Keras on torch writes."""

from kconform.core.toolchain import Device, Package, Toolchain

TOOLCHAIN = Toolchain(
    "torch",
    __name__,
    routes=(),
    devices=(Device("cpu", "torch's CPU kernels"),),
    packages=(Package("torch", "pytorch/pytorch"),),
    converter="torch",
    runtime="torch",
    needs=("torch",),
)
