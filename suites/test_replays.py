"""What failed in an earlier run does not fail any more."""


def test_earlier_failure(failure, conforms):
    conforms.again(failure)
