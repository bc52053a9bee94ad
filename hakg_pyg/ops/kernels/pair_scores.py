"""Two scores of all users against all items. Each takes its exponentials once, outside the loops.

Those are kept in float64, whose range spares the kernels a search for each pair's largest logit.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from torch import Tensor

from hakg_pyg.ops.kernels.launch import array, count_parts, kernel, run_range
from hakg_pyg.ops.kernels.strips import (
    WIDTH,
    at_least,
    at_most,
    channels,
    divide,
    filled,
    fma,
    load,
    times,
    total,
    zeros,
)

_LARGEST_LOGIT = 350.0  # twice this still has a finite exponential
_ITEMS_AT_ONCE = 16  # so that their rows stay in the first-level cache

# The [11/10] Padé approximant of tanh, which is within 1e-6 of it if cut off at `_TANH_FLAT`.
# It is the odd part of one polynomial over the even part. The highest power comes first.
_PADE = [math.comb(11, n) * 2**n / math.perm(22, n) for n in range(11, -1, -1)]
_ODD = tuple(_PADE[0::2])
_EVEN = tuple(_PADE[1::2])
_TANH_FLAT = 7.6


class _Side(NamedTuple):
    """The users or the items of a translation, and the exponentials of their logits."""

    points: ndarray
    powers: ndarray


class _Items(NamedTuple):
    """The arguments of :func:`attended_products` that describe the items."""

    own: ndarray
    messages: ndarray
    tails: ndarray
    types: ndarray


def translation_distances(
    users: Tensor, items: Tensor, relation: Tensor, user_logits: Tensor, item_logits: Tensor
) -> Tensor:
    heads = _Side(array(users.double()), _powers(user_logits))
    tails = _Side(array(items.double()), _powers(item_logits))
    return _run(_distances, users, len(items), heads, tails, array(relation[None].double()))


def attended_products(
    users: Tensor, own: Tensor, messages: Tensor, liking: Tensor, tails: Tensor, types: Tensor
) -> Tensor:
    items = _Items(*map(array, (own, messages, tails, types)))
    powers = _powers((liking - liking.mean(1, keepdim=True)).t())
    return _run(_products, users, len(own), array(users), powers, items)


def _powers(logits: Tensor) -> ndarray:
    return array(logits.clamp(-_LARGEST_LOGIT, _LARGEST_LOGIT).double().exp_())


def _run(function: Any, users: Tensor, num_items: int, *args: Any) -> Tensor:
    """Calls a kernel on slices of the items, with the matrix of scores as its last argument."""
    out = users.new_empty(len(users), num_items)
    parts = count_parts(out.numel())
    run_range(function, num_items, *args, out.numpy(), parts=parts, channels=users.size(1))
    return out


@kernel
def _distances(
    part: int, start: int, stop: int, heads: _Side, tails: _Side, relation: ndarray, out: ndarray
) -> None:
    users, user_powers = heads
    items, item_powers = tails
    for first in range(start, stop, _ITEMS_AT_ONCE):
        for user in range(len(users)):
            for item in range(first, min(first + _ITEMS_AT_ONCE, stop)):
                # exp(relu(logit)) is 1 plus an excess, which is zero in a short strip's padding.
                excess = zeros(users)
                for column in range(0, channels(users), WIDTH):
                    power = times(load(user_powers, user, column), load(item_powers, item, column))
                    excess = fma(1, at_least(power, 1), fma(1, excess, filled(users, -1)))
                scale = 1 / (channels(users) + total(excess))

                squares = zeros(users)
                for column in range(0, channels(users), WIDTH):
                    power = times(load(user_powers, user, column), load(item_powers, item, column))
                    step = times(at_least(power, 1), load(relation, 0, column))
                    gap = fma(-1, load(items, item, column), load(users, user, column))
                    gap = fma(scale, step, gap)
                    squares = fma(gap, gap, squares)
                out[user, item] = total(squares)


@kernel
def _products(
    part: int, start: int, stop: int, users: ndarray, powers: ndarray, items: _Items, out: ndarray
) -> None:
    own, messages, tails, types = items
    attention = np.empty((tails.shape[1], len(users)), users.dtype)
    for item in range(start, stop):
        degree = 0
        while degree < tails.shape[1] and tails[item, degree] >= 0:
            degree += 1
        _attend(powers, types[item, :degree], attention)
        for user in range(len(users)):
            products = zeros(users)
            for column in range(0, channels(users), WIDTH):
                vector = load(own, item, column)
                for slot in range(degree):
                    message = load(messages, tails[item, slot], column)
                    vector = fma(attention[slot, user], message, vector)
                products = fma(_tanh(vector, users), load(users, user, column), products)
            out[user, item] = total(products)


@kernel
def _attend(powers: ndarray, types: ndarray, out: ndarray) -> None:
    """Writes a row of weights for each neighbour. Users are columns, here and in ``powers``."""
    num_users = powers.shape[1]
    whole = np.zeros(num_users)
    for kind in types:
        for user in range(num_users):
            whole[user] += powers[kind, user]
    scale = 1 / whole
    for slot, kind in enumerate(types):
        for user in range(num_users):
            out[slot, user] = powers[kind, user] * scale[user]


@kernel
def _tanh(strip: Any, matrix: ndarray) -> Any:
    """The tanh of a strip of this matrix."""
    x = at_most(at_least(strip, -_TANH_FLAT), _TANH_FLAT)
    square = times(x, x)
    odd = filled(matrix, _ODD[0])
    even = filled(matrix, _EVEN[0])
    for term in range(1, len(_ODD)):
        odd = fma(odd, square, filled(matrix, _ODD[term]))
        even = fma(even, square, filled(matrix, _EVEN[term]))
    return divide(times(x, odd), even)
