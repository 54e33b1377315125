"""A device that is present takes a plain model, so its other results are really its own."""

import pytest

from kconform.core.case import load_case
from kconform.core.paths import CASES

pytestmark = [pytest.mark.devices, pytest.mark.every_device, pytest.mark.main_routes]


def test_device_runs_a_plain_model(route, device, conforms):
    # Core ML chooses where a model runs by how much work it is.
    choosy = route.toolchain == "coreml" and device in ("gpu", "npu")
    name = "devices/convnet.py" if choosy else "control_plain_static.py"
    conforms.on_the_device(load_case(CASES / name))
