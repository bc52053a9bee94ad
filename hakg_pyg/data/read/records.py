"""What the readers found, still in the source's own ids."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hakg_pyg.data.events import Events
from hakg_pyg.data.ids import in_order
from hakg_pyg.data.options import Options
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.errors import HAKGError


class Triples(NamedTuple):
    heads: Coded
    relations: Coded
    tails: Coded

    @classmethod
    def of_relation(cls, heads: Coded, relation: str, tails: Coded) -> "Triples":
        return cls(heads, Coded([relation], np.zeros(len(heads.codes), dtype=np.int32)), tails)

    def ends(self) -> set[str]:
        return {*self.heads.values, *self.tails.values}


@dataclass
class Records:
    """The rows and facts of a source, and what there is to say about reading them."""

    rows: dict[str, Events] = field(default_factory=dict)  # train, and valid and test if given
    guests: Events = field(default_factory=lambda: Events.of_rows([]))  # among the training rows
    triples: list[Triples] = field(default_factory=list)
    user_facts: list[Triples] = field(default_factory=list)
    users: set[str] = field(default_factory=set)  # known besides those in the rows
    items: set[str] = field(default_factory=set)
    entity_names: dict[str, str] = field(default_factory=dict)
    relation_names: dict[str, str] = field(default_factory=dict)
    texts: dict[str, dict[str, str]] = field(default_factory=dict)  # by column and item
    vectors: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # likewise
    # For "items" and "users", by column, the ids that a table has a row for, even an empty one.
    described: dict[str, dict[str, set[str]]] = field(default_factory=dict)
    notes: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    rules: dict[str, Any] = field(default_factory=dict)  # becomes `Dataset.reading`
    # The entities of the data set that these records extend.
    earlier_entities: Sequence[str] = ()
    earlier_items: set[str] = field(default_factory=set)
    earlier_named: set[str] = field(default_factory=set)  # the items among them that have names

    def all_users(self) -> set[str]:
        return self.users.union(*(rows.user_ids for rows in self.rows.values()))

    def all_items(self) -> set[str]:
        return self.items.union(*(rows.item_ids for rows in self.rows.values()))

    def require_match(
        self, theirs: set[str], where: str, options: Options, kind: str = "items"
    ) -> None:
        """Stops if hardly any of the items, or users, of the rows is among the ids of ``where``."""
        ours = set().union(
            *(rows.item_ids if kind == "items" else rows.user_ids for rows in self.rows.values())
        )
        found = len(ours & theirs)
        if theirs and found < options.min_coverage * len(ours):
            raise HAKGError(
                f"only {found:,} of {len(ours):,} {kind} occur in {where}, so the ids probably do "
                f"not match: the interactions have {_examples(ours - theirs)}, "
                f"against {_examples(theirs)}; if they are right, pass --min-coverage 0"
            )

    def add_triples(self, triples: Triples, where: str) -> None:
        if not len(triples.heads.codes):
            warnings.warn(f"there are no triples in {where}", stacklevel=2)
        self.triples.append(triples)


def _examples(ids: set[str]) -> str:
    ordered = in_order(ids)
    places = sorted({0, len(ids) // 2, len(ids) - 1})
    return ", ".join(repr(ordered[place][:60]) for place in places)
