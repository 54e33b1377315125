"""What converts in float32 at fixed sizes also converts in other floats and at dynamic sizes."""

import pytest

from fixtures.variants import VARIANTS

pytestmark = [pytest.mark.variants, pytest.mark.converter_routes]


@pytest.mark.parametrize("models", VARIANTS, ids=str)
def test_in_other_floats_and_sizes(models, conforms):
    models.check(conforms)
