"""Many binary searches at once."""

import numpy as np
from numpy import ndarray

from hakg_pyg.ops.kernels.launch import kernel, run_range

_SIDE_BY_SIDE = 256


def count_up_to(values: ndarray, ordered: ndarray) -> ndarray:
    """``ordered.searchsorted(values, "right")``, but much quicker for values in no order."""
    counts = np.zeros(len(values), np.int64)
    run_range(_search, len(values), values, ordered, counts)
    return counts


@kernel
def _search(
    part: int, start: int, stop: int, values: ndarray, ordered: ndarray, counts: ndarray
) -> None:
    """A block's searches take each step together, so that none waits for its own last one."""
    for first in range(start, stop, _SIDE_BY_SIDE):
        last = min(first + _SIDE_BY_SIDE, stop)
        own, lows = values[first:last], counts[first:last]
        left = len(ordered)
        while left:
            half = left // 2
            for place, value in enumerate(own):
                is_beyond = ordered[np.uint64(lows[place] + half)] <= value
                lows[place] += is_beyond * (left - half)
            left = half
