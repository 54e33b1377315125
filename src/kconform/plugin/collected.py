"""Tells the tests that use `conforms` from a repo's other tests, which kconform leaves alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import pytest

from kconform.core.route import Route

#: The parameter that gives each such test its route and device.
PLACE = "kconform_place"
#: The parameter that gives a Hypothesis test its round.
ROUND = "kconform_round"


class Place(NamedTuple):
    """The route and the device that a test runs on."""

    route: Route
    device: str

    def __str__(self) -> str:
        return f"{self.route.name}-{self.device}"


def is_conformance_test(item: pytest.Item) -> bool:
    return "conforms" in getattr(item, "fixturenames", ()) and PLACE in params_of(item)


def params_of(item: pytest.Item) -> Any:
    return getattr(getattr(item, "callspec", None), "params", {})


def place_of(item: pytest.Item) -> Place:
    place: Place = params_of(item)[PLACE]
    return place
