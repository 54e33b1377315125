"""A device that is present takes a plain model, so its other results are really its own."""

import pytest

from fixtures.witnesses import checked_if_selected
from kconform.core.case import load_case
from kconform.core.paths import CASES
from kconform.core.reason import Why

pytestmark = [pytest.mark.devices, pytest.mark.every_device, pytest.mark.main_routes]

#: The Neural Engine takes no program in fp32, and XNNPACK has no kernels for 16-bit activations.
NOT_MEANT_FOR = {("coreml", "npu"), ("litert_16x8", "xnnpack")}


def test_device_runs_a_plain_model(conforms):
    route, device = conforms.route, conforms.device
    # Core ML chooses where a model runs by how much work it is.
    choosy = route.toolchain == "coreml" and device in ("gpu", "npu")
    name = "devices/convnet.py" if choosy else "control_plain_static.py"
    verdict = checked_if_selected(load_case(CASES / name), conforms).verdict
    if (route.name, device) not in NOT_MEANT_FOR:
        refused = verdict.why in (Why.FELL_BACK, Why.UNSUPPORTED)
        assert not refused, f"{route.name}/{device} is present, but {verdict.reason}"
