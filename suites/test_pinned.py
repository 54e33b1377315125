"""Pinned cases show nothing new, and known issues are still as they were recorded."""


def test_pinned_case(pinned_case, conforms):
    conforms(pinned_case)


def test_witness(known_issue, conforms):
    conforms.except_for(known_issue)
