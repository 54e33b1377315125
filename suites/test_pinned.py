"""Pinned cases show nothing new, and known issues are still as they were recorded."""

import pytest

from fixtures import witnesses


@pytest.mark.pinned
def test_pinned_case(pinned_case, conforms):
    conforms(pinned_case)


@pytest.mark.witnesses
def test_witness(known_issue, conforms):
    witnesses.hold_to_its_entry(known_issue, conforms)


@pytest.mark.witnesses
@pytest.mark.thorough
def test_shown_by(classified_issue, conforms):
    witnesses.hold_to_shown_by(classified_issue, conforms)
