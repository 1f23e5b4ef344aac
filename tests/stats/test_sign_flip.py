from itertools import product

import pytest

from terrarium.stats.sign_flip import enumerate_signs


@pytest.mark.parametrize("count", [0, 1, 4])
def test_enumerate_signs_lists_all_assignments_with_the_identity_first(count):
    expected = [list(reversed(signs)) for signs in product([1, -1], repeat=count)]
    assert enumerate_signs(count).tolist() == expected
