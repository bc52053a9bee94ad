"""What a model has been told since it was trained, in the user's own ids."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from rpds import HashTrieMap
from torch import Tensor

from hakg_pyg.data import Vocabulary

_NO_ROWS: HashTrieMap = HashTrieMap()
_STATEMENTS = ("gained", "dropped")


def _no_pairs() -> Tensor:
    return torch.empty(2, 0, dtype=torch.int64)


class Fact(NamedTuple):
    """A fact that an item was given. It waits for an update if the model lacks its entity."""

    relation: str
    entity: str
    name: str  # the entity's
    is_inverse: bool  # whether the item is the tail


@dataclass(frozen=True, eq=False)
class Changes:
    """All that a model holds beyond the files that it was trained on.

    Args:
        rows: By user, the ``Events.rows`` that no update has learned, and how many there are of
            each. The maps are persistent, so that a further row copies none of them.
        described: The :class:`Fact` of each item that was added or replaced since the last update.
        names: The names that some of those were given.
        removed: The items that are never listed.
        erased: For the :func:`user_digest` of each erased user, a random mark of that erasure.
        has_new_erasure: Whether one of those has come since the model last learned.
        updates: How many updates there have been.
        learned_pairs: The (user, item) pairs that they have brought events about.
        learned_baskets: The (basket, item) pairs of guests that they have brought.
        learned_items: How many of the data set's last items they have brought.
        gained: The facts and names that they have brought, as sentences.
        dropped: Those that they have taken away.
    """

    rows: "HashTrieMap[str, HashTrieMap[tuple, int]]" = field(default_factory=HashTrieMap)
    described: dict[str, list[list]] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    removed: frozenset[str] = frozenset()
    erased: dict[str, str] = field(default_factory=dict)
    has_new_erasure: bool = False
    updates: int = 0
    learned_pairs: Tensor = field(default_factory=_no_pairs)
    learned_baskets: Tensor = field(default_factory=_no_pairs)
    learned_items: int = 0
    gained: Vocabulary = field(default_factory=Vocabulary)
    dropped: Vocabulary = field(default_factory=Vocabulary)

    def with_rows(self, batch: Iterable[Sequence[Any]]) -> "Changes":
        """The changes with a further batch of rows. One that they have already counts once."""
        rows = self.rows
        for row, count in Counter(map(tuple, batch)).items():
            own = rows.get(row[0], _NO_ROWS)
            rows = rows.insert(row[0], own.insert(row, max(count, own.get(row, 0))))
        return replace(self, rows=rows)

    def rows_of(self, users: Iterable[str]) -> Iterator[tuple]:
        """Some users' rows, in no special order."""
        for user in users:
            for row, count in self.rows.get(user, _NO_ROWS).items():
                yield from [row] * count

    def state(self) -> dict[str, Any]:
        """The changes as tensors and plain values."""
        state = vars(self) | {name: getattr(self, name).state() for name in _STATEMENTS}
        rows = list(map(list, self.rows_of(sorted(self.rows))))
        return state | {"rows": rows, "removed": sorted(self.removed)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Changes":
        """The inverse of :meth:`state`."""
        texts = {name: Vocabulary.from_state(state[name]) for name in _STATEMENTS if name in state}
        rebuilt: dict[str, Any] = {
            **texts,
            "rows": _NO_ROWS,
            "removed": frozenset(state["removed"]),
        }
        return Changes(**state | rebuilt).with_rows(state["rows"])


def user_digest(user: str) -> str:
    """What an erased user is known by, so that old copies of their rows can be turned away."""
    return hashlib.blake2b(user.encode(), digest_size=8, person=b"hakg erasure").hexdigest()
