"""What a table of interactions says about its items: a column that is constant for each."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from hakg_pyg.data.read.cells import NOTHING
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.table import Table

_ENOUGH_ROWS = 20
_MOST_STRAYS = 0.1  # of those that chance would give: a category may have been corrected
_MOST_STRAY_NAMES = 0.5


class Describing(TypedDict, total=False):
    """The columns that describe the items, kept so that later tables are read alike."""

    name: str
    facts: list[str]


class Descriptions(NamedTuple):
    """By item, its name, and its value in each column of facts."""

    names: dict[str, str]
    facts: dict[str, dict[str, str]]

    def beside(self, other: "Descriptions") -> "Descriptions":
        """These, and what another table says of further items."""
        columns = self.facts | other.facts
        facts = {own: other.facts.get(own, {}) | self.facts.get(own, {}) for own in columns}
        return Descriptions(other.names | self.names, facts)


class Spread(NamedTuple):
    """How far a column's values go with a key, such as the item."""

    repeats: int  # rows beyond each key's first
    strays: int  # rows that lack their key's commonest value
    chance: float  # the share of rows that lack the commonest value of all
    keys: int

    @property
    def is_constant(self) -> bool:
        """A country that nine rows in ten have goes with any key, so chance is allowed for."""
        return self.chance > 0 and self.strays <= _MOST_STRAYS * self.chance * self.repeats


def spread_of(cells: Coded, keys: Coded) -> Spread:
    """Measures the rows that are not blank."""
    key_codes, value_codes, counts = _counted(cells, keys)
    rows = int(counts.sum())
    is_commonest = np.diff(key_codes, prepend=-1) != 0
    distinct = int(is_commonest.sum())
    chance = 1 - np.bincount(value_codes, counts).max() / rows if rows else 0.0
    return Spread(rows - distinct, rows - int(counts[is_commonest].sum()), float(chance), distinct)


class Describer:
    """Finds the names and facts of the items in one table of interactions.

    Args:
        table: The table.
        rules: Those of the source. The first table settles which columns describe the items.
        is_alone: Whether the source has no item table. Beside one, only names are looked for.
    """

    def __init__(self, table: Table, rules: dict[str, Any], is_alone: bool) -> None:
        self.table = table
        self.rules = rules
        self.is_alone = is_alone
        self.meanings: dict[int, str] = {}  # of the columns that were used
        self._header = table.header
        self._places: list[int] = []
        options = self._header.options
        self._is_name_given = is_alone and bool(options.name_column)
        self._given_facts = options.fact_columns if is_alone else []
        self._name_places = [] if options.name_column == "" else self._likely_names()

    def choose(self, item: int, free: Collection[int]) -> list[int]:
        """The columns that are worth reading in full, by the rules or else by the first rows."""
        if (rule := self.rules.get("describing")) is not None:
            self._places = self._called([rule.get("name", ""), *rule.get("facts", [])])
            return self._places
        self._places = self._called(self._given_facts or [])
        if self._is_name_given:
            self._places += self._name_places
        for place in free:
            is_wanted = self._given_facts is None or place in self._name_places
            if is_wanted and self.table.sample and self._may_be_constant(place, item):
                self._places.append(place)
        return self._places

    def describe(self, users: Coded, items: Coded, used: Collection[int]) -> Descriptions:
        """Each item's commonest value in the loaded columns that describe the items."""
        if self._places:
            users, items = users.mapped(), items.mapped()  # as "7.0" and "7" are one id by now
        if "describing" not in self.rules:
            self.rules["describing"] = self._find_rule(users, items, used)
        rule = self.rules["describing"]
        found = Descriptions({}, {})
        for column in rule.get("facts", []):
            for place in self._called([column]):
                found.facts[column] = _commonest(self.table.cells(place), items)
                self.meanings[place] = "item's fact"
        for place in self._called([rule.get("name", "")]):
            names = self.table.cells(place).mapped(lambda text: " ".join(text.split()))
            found.names.update(_commonest(names, items))
            self.meanings[place] = "item's name"
        return found

    def _called(self, names: Iterable[str]) -> list[int]:
        return [place for name in names if name for place in self._header.called(name)[:1]]

    def _likely_names(self) -> list[int]:
        if self._is_name_given:
            return self._called([self._header.options.name_column or ""])
        plain_names = self._called(["title", "name"]) if self.is_alone else []
        return self._header.all_candidates("item_name") + plain_names

    def _may_be_constant(self, place: int, item: int) -> bool:
        spread = spread_of(self.table.sample[place], self.table.sample[item])
        allowed = _MOST_STRAY_NAMES * spread.chance * spread.repeats
        return spread.keys > 0 and spread.strays <= max(_ENOUGH_ROWS, allowed)

    def _find_rule(self, users: Coded, items: Coded, used: Collection[int]) -> Describing:
        names = self._header.names
        rule = Describing(facts=[names[place] for place in self._called(self._given_facts or [])])
        if self._is_name_given and self._name_places:
            rule["name"] = names[self._name_places[0]]
        places = [own for own in dict.fromkeys(self._name_places + self._places) if own not in used]
        places = [place for place in places if place in self._places]
        if not places:
            return rule

        # A customer's address is the same each time that they buy an item again.
        users.require_room_to_compare()
        pairs = pd.Series(users.codes * np.int64(len(items.values)) + items.codes)
        rows = np.flatnonzero(~pairs.duplicated().to_numpy())
        users, items = users.select(rows), items.select(rows)
        for place in places:
            cells = self.table.cells(place).select(rows)
            by_item, by_user = spread_of(cells, items), spread_of(cells, users)
            is_of_user = by_user.repeats > by_item.repeats and by_user.is_constant
            if is_of_user or names[place] == rule.get("name"):
                continue
            if "name" not in rule and self._is_name(place, by_item, len(cells.values)):
                rule["name"] = names[place]
            elif self._given_facts is None and _is_fact(by_item):
                rule["facts"].append(names[place])
        return rule

    def _is_name(self, place: int, spread: Spread, distinct: int) -> bool:
        """A bare ``title`` may be a review's, so rows must show that it is the item's."""
        is_shown = spread.repeats > 0 or place in self._header.all_candidates("item_name")
        fits = spread.strays <= _MOST_STRAY_NAMES * spread.repeats
        tells_apart = distinct >= min(spread.keys, max(2, spread.keys / 10))
        return place in self._name_places and is_shown and fits and tells_apart


def _is_fact(spread: Spread) -> bool:
    return spread.repeats >= min(_ENOUGH_ROWS, spread.keys / 4) and spread.is_constant


def _commonest(cells: Coded, keys: Coded) -> dict[str, str]:
    """Of values that are as common, the first in the alphabet, whatever the order of the rows."""
    values = sorted(set(cells.values))
    ranks = {value: rank for rank, value in enumerate(values)}
    key_codes, value_codes, _ = _counted(Coded(values, cells.numbered(ranks)), keys)
    is_commonest = np.diff(key_codes, prepend=-1) != 0
    chosen = zip(key_codes[is_commonest].tolist(), value_codes[is_commonest].tolist(), strict=True)
    return {keys.values[key]: values[value] for key, value in chosen}


def _counted(cells: Coded, keys: Coded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each key and value that occur together and how often, by key and then commonest first."""
    cells.require_room_to_compare()
    is_filled = ~cells.marks(NOTHING.__contains__) & ~keys.equals("")
    width = max(1, len(cells.values))
    pairs = (keys.codes * np.int64(width) + cells.codes)[is_filled]
    pairs, counts = np.unique(pairs, return_counts=True)
    key_codes, value_codes = np.divmod(pairs, width)
    order = np.lexsort((-counts, key_codes))
    return key_codes[order], value_codes[order], counts[order]
