"""The export command that a check offers would really mend what the check found."""

from dataclasses import replace

import pytest

from kconform.checking.known.files import load_known_issues
from kconform.core.finding import Kind
from kconform.core.result import Remedied, Status
from kconform.core.route import Conditions
from kconform.own_model.commands import mending
from kconform.own_model.request import Request
from made_reports import check, wrong


@pytest.mark.parametrize(
    ("issue", "device", "command"),
    [
        ("litert-gpu-pad-axes", "gpu", None),
        ("micro-three-block-axes", "micro", "kconform export m.py m.tflite --device micro"),
    ],
)
def test_a_devices_fault_is_mended_only_by_an_export_on_that_device(issue, device, command):
    issues = {each.id: each for each in load_known_issues()}
    remedied = Remedied((issues[issue].remedy,), {Kind.VALUES: Status.PASS})
    result = check("m", replace(wrong(known=issue), remedied=remedied), route="litert")
    request = Request("m.py", Conditions(), devices=[device])
    assert mending(request, [replace(result, device=device)], issues) == command
