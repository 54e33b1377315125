"""What failed in an earlier run does not fail any more."""

import pytest


@pytest.mark.replays
def test_earlier_failure(failure, conforms):
    conforms.again(failure)
