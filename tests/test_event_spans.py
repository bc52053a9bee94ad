"""A long log is sorted, reduced and cut in spans, whose size changes no result."""

import numpy as np
import pytest

from hakg_pyg.data import Events, Options, events
from hakg_pyg.data.split import cut

METHODS = ["random", "time", "per-user", "leave-last-out"]


def random_events(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(1, 300))
    optional = {
        "times": rng.integers(rng.choice([1, 5, 1000]), size=rows),
        "baskets": rng.integers(3, size=rows),
        "verdicts": rng.choice(np.array([-1, 0, 1, 1], np.int8), rows),
        "levels": rng.choice(np.array([np.nan, 0, 1, 4], np.float32), rows),
        "amounts": rng.choice(np.array([np.nan, -1, 1, 2], np.float32), rows),
    }
    users = (rng.random(rows) ** 3 * 40).astype(np.int32)
    items = rng.integers(rng.choice([5, 10**6]), size=rows, dtype=np.int32)
    return Events(
        users, items, **{name: own for name, own in optional.items() if rng.random() < 0.6}
    )


def results(log, seed):
    log = log.sorted()
    methods = METHODS[:1] if log.times is None else METHODS
    cuts = [cut(log, Options(split=method, split_seed=seed)) for method in methods]
    return [own.columns for own in (log, log.reduced(), log.liking(), *cuts)]


@pytest.mark.parametrize("seed", range(40))
def test_the_size_of_a_span_changes_nothing(seed, monkeypatch):
    log = random_events(seed)
    at_once = results(log, seed)
    monkeypatch.setattr(events, "SPAN_ROWS", [1, 3, 7, 32][seed % 4])
    np.testing.assert_equal(results(log, seed), at_once)
    np.testing.assert_equal(log.columns, random_events(seed).columns)


@pytest.mark.parametrize("seed", range(20))
def test_first_likes_are_the_reduced_likes(seed):
    log = random_events(seed).sorted()
    firsts, likes = log.select(log.first_likes()), log.reduced().likes()
    np.testing.assert_equal([firsts.keys, firsts.times], [likes.keys, likes.times])


@pytest.mark.parametrize("span_rows", [4, 1000])
def test_a_log_without_repeats_is_held_once(span_rows, monkeypatch):
    monkeypatch.setattr(events, "SPAN_ROWS", span_rows)
    numbers = np.arange(50, dtype=np.int32)
    log = Events(numbers // 5, numbers, numbers.astype(np.int64))
    for derived in (log.reduced().likes(), cut(log, Options())):
        assert all(getattr(derived, name) is own for name, own in log.columns.items())
