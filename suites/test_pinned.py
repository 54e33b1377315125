"""Pinned cases show nothing new, and known issues are still as they were recorded."""

import pytest


@pytest.mark.pinned
def test_pinned_case(pinned_case, conforms):
    conforms(pinned_case)


@pytest.mark.witnesses
def test_witness(known_issue, conforms):
    conforms.except_for(known_issue)


@pytest.mark.witnesses
@pytest.mark.thorough
def test_shown_by(classified_issue, conforms):
    conforms.as_shown_by(classified_issue)
