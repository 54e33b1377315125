"""Keras' own formats."""

from kconform.core.route import Route
from kconform.core.toolchain import Device, Package, Toolchain

TOOLCHAIN = Toolchain(
    "keras",
    __name__,
    routes=(
        Route("keras_file", "convert:keras_file", main=True),
        Route("h5", "convert:h5"),
        Route("config", "convert:config"),
    ),
    devices=(Device("cpu", "Keras, or another package's route"),),
    packages=(
        Package("keras", "keras-team/keras", also=("keras-nightly",)),
        Package("tf-keras", "keras-team/tf-keras", also=("tf-keras-nightly",)),
        Package("numpy"),
    ),
    converter="keras",
    runtime="tensorflow",
)
