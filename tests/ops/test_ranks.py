import numpy as np
import pytest

from hakg_pyg.ops.kernels.ranks import count_up_to


@pytest.mark.parametrize("size", [0, 1, 2, 3, 64, 1001])
def test_it_counts_as_a_binary_search_does(size):
    rng = np.random.default_rng(size)
    ordered = np.sort(rng.integers(300, size=size))
    values = rng.integers(-5, 305, size=20_001)
    assert (count_up_to(values, ordered) == ordered.searchsorted(values, "right")).all()
