"""What holds for a small model holds at real sizes, over a stream of calls, and at any depth."""

import pytest

from fixtures import extremes

pytestmark = [pytest.mark.extremes, pytest.mark.tensorflow_only]


@pytest.mark.converter_routes
@pytest.mark.parametrize("models", extremes.REAL_SIZES, ids=str)
def test_resizing_at_real_sizes(models, conforms):
    models.check(conforms)


@pytest.mark.parametrize("models", extremes.STREAMS, ids=str)
def test_state_follows_the_order_of_calls(models, conforms):
    models.check(conforms)


@pytest.mark.converter_routes
@pytest.mark.parametrize("models", extremes.DEEP_CHAINS, ids=str)
def test_deep_chain(models, conforms):
    models.check(conforms)
