"""Turning the columns of item and user tables into facts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

import numpy as np

from hakg_pyg.data.content import LONGEST_TEXT, as_vector
from hakg_pyg.data.ids import fold, words_of
from hakg_pyg.data.lookup import value_text
from hakg_pyg.data.options import Options
from hakg_pyg.data.read.bins import Bins, bin_label, make_bins
from hakg_pyg.data.read.cells import NOTHING, leaves, number_text, parse_nested
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.columns import split_type
from hakg_pyg.data.read.kinds import is_called_prose, is_prose, path_mark, vector_length
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.data.tree import STEP, levels_of
from hakg_pyg.data.words import NAME

Owners = dict[str, set[str]]  # by value, the items or users that have it

_MISSING = NOTHING | {"null", "None", "nan", "NaN", "n/a", "N/A"}  # but NA is Namibia
_NO_CONTENT = _MISSING | {"[]"}
_QUOTED = re.compile(r"[ub]?'([^']*)'")  # as Python prints text
_MIN_SHARED = 0.05  # free text has a few repeats by accident
_MIN_OWNERS_OF_NESTED = 10  # lists and mappings are made to hold facts, so ruling out takes more
# The last word of a column whose numbers are names, and have no order.
_CODE_WORDS = re.compile(
    r"(ids?|\w*code|zip|no|index|isbn|ean|upc|sku|key|(sub)?categor(y|ies)|cat|class|type|group|cluster"
    r"|brand|genres?|tags?|author|artist|publisher|seller|shop|store|department|aisle|occupation)"
)


class FactRule(TypedDict, total=False):
    """How a column is read, kept so that later tables are read alike."""

    separator: str
    bins: Bins
    left_out: bool
    path: str  # what divides its levels
    is_text: bool
    vector_length: int


@dataclass
class _Column:
    name: str  # as the table spells it
    is_chosen: bool  # by the user, so it is never left out
    is_single: bool = False  # whether an owner should have one cell, however many rows it has
    cells: Owners = field(default_factory=lambda: defaultdict(set))


class FactReader:
    """Gathers columns from any number of tables, and then decides what each is.

    Args:
        records: Takes the facts, and has the rules of earlier tables.
        options: How to read.
        kind: What the facts are about: ``"items"`` or ``"users"``.
    """

    def __init__(self, records: Records, options: Options, kind: str) -> None:
        self.records = records
        self.options = options
        self.kind = kind
        self.rules: dict[str, FactRule] = records.rules.setdefault(
            "facts" if kind == "items" else "user_facts", {}
        )
        self._columns: dict[str, _Column] = {}
        self._linked: set[str] = set()
        self._described = records.described.setdefault(kind, {})

    @property
    def relations(self) -> set[str]:
        """Those of the columns so far, and of earlier tables."""
        return {*self._columns, *self.rules}

    @cached_property
    def _earlier(self) -> dict[str, str]:
        """The earlier entities by their folded ids. A source without facts never needs them."""
        return {fold(entity): entity for entity in self.records.earlier_entities}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return dict(self._earlier)

    def add(
        self,
        name: str,
        owners: Sequence[str],
        cells: Iterable[str],
        is_chosen: bool,
        is_single: bool = False,
    ) -> None:
        """Adds a column.

        Args:
            name: Its name.
            owners: The item or user that each of its cells is about.
            cells: Its cells.
            is_chosen: Whether it stays even if no two owners share a value.
            is_single: Whether it is worth a remark if an owner's rows disagree.
        """
        relation = relation_id(split_type(name)[0])
        column = self._columns.setdefault(relation, _Column(name, is_chosen, is_single))
        self.mark_described(relation, owners)
        for owner, cell in zip(owners, cells, strict=True):
            if cell:
                column.cells[cell].add(owner)

    def mark_described(self, relation: str, owners: Iterable[str]) -> None:
        """Says that these owners' earlier facts of a relation are replaced."""
        self._described.setdefault(relation, set()).update(owners)

    def link(self, entity: str) -> str:
        """Keeps a value that another table describes as it is, and returns its one spelling."""
        spelling = self._spellings.setdefault(fold(entity), entity)
        self._linked.add(spelling)
        return spelling

    def column_within(self, values: set[str], share: float) -> str | None:
        """The name of a column that has nearly all its cells, and over ``share``, among these."""
        for column in self._columns.values():
            own_share = len(values.intersection(column.cells)) / max(1, len(column.cells))
            if own_share > max(share, 0.9):
                return column.name
        return None

    def name(self, entity: str, name: str) -> None:
        """Names an entity, unless a table of values has named it, now or earlier."""
        if self._earlier.get(fold(entity)) != entity:
            self.records.entity_names.setdefault(entity, name)

    def finish(self) -> list[Triples]:
        """The facts of all columns. A remark in the records says what became of each."""
        # Triples may extend a column's values, as a tree of categories does.
        self._linked.update(*(triples.ends() for triples in self.records.triples))
        facts = []
        used = []
        left_out = []
        for column_relation, column in self._columns.items():
            if self._take_content(column_relation, column):
                used.append(column_relation + _treatment(self.rules[column_relation]))
                continue
            for relation, owners in self._split_cells(column_relation, column).items():
                owners = self._apply_rule(relation, owners, column, column_relation)
                if owners:
                    facts.append(self._triples(relation, owners))
                if owners or self._take_left_out_prose(relation, column_relation, column):
                    used.append(relation + _treatment(self.rules[relation]))
                else:
                    left_out.append(relation)

        parts = [_listed(used) or "none"]
        if left_out:
            parts.append(
                f"left out, as {self.kind} do not share their values: {_listed(left_out)} "
                "(see --fact-column and --value-separator)"
            )
        disputes = {relation: _disputes(column) for relation, column in self._columns.items()}
        if disputed := [relation for relation in disputes if disputes[relation]]:
            owner, cells = min(disputes[disputed[0]].items())
            parts.append(
                f"rows for one id disagree in {_listed(disputed)}, and all their values are kept: "
                f"{owner[:60]!r} has {cells[0][:60]!r} and {cells[1][:60]!r} "
                f"({len(set().union(*disputes.values())):,} in all)"
            )
        if self._columns:
            self.records.remarks.append(f"facts about {self.kind}: {'; '.join(parts)}")
        return facts

    def _take_content(self, relation: str, column: _Column) -> bool:
        """Keeps a column of descriptions or vectors as it is, and says whether it was one."""
        rule = self.rules.setdefault(relation, {})
        cells = {cell: own for cell, own in column.cells.items() if cell not in _NO_CONTENT}
        if self.kind == "items" and "left_out" not in rule and cells:
            may_be_text = is_called_prose(relation) and not column.is_chosen
            if length := vector_length(relation, cells):
                rule.update({"vector_length": length, "left_out": False})
            elif may_be_text and (is_prose(relation, cells) or _shared(cells) <= 0.5):
                rule.update({"is_text": True, "left_out": False})

        if length := rule.get("vector_length", 0):
            vectors = dict.fromkeys(self._described[relation], np.zeros(length, np.float32))
            for cell, owners in sorted(cells.items()):
                vectors |= dict.fromkeys(owners, as_vector(cell, length, relation, min(owners)))
            self.records.vectors[relation] = vectors
        elif rule.get("is_text"):
            texts = dict.fromkeys(self._described[relation], "")
            for cell, owners in sorted(cells.items()):
                text = " ".join(part for _, part in leaves(parse_nested(cell) or cell))
                texts |= dict.fromkeys(owners, text[:LONGEST_TEXT])
            self.records.texts[relation] = texts
        return bool(length or rule.get("is_text"))

    def _take_left_out_prose(self, relation: str, column_relation: str, column: _Column) -> bool:
        """Sentences that no two items share are descriptions, whatever their column is called."""
        is_whole = relation == column_relation != NAME and self.kind == "items"
        if not is_whole or not is_prose(relation, column.cells):
            return False
        self.rules[relation]["is_text"] = True
        return self._take_content(relation, column)

    def _split_cells(self, relation: str, column: _Column) -> dict[str, Owners]:
        """The values in a column's cells, by relation: each key of a mapping is one of its own."""
        rule = self.rules.setdefault(relation, {})
        if split_type(column.name)[1].endswith("seq"):
            rule["separator"] = " "
        elif self.options.value_separator is not None:
            rule["separator"] = self.options.value_separator
        elif "separator" not in rule:
            rule["separator"] = _find_separator(column.cells)

        by_relation: dict[str, Owners] = defaultdict(lambda: defaultdict(set))
        for cell, owners in column.cells.items():
            for keys, value in _values_in(cell, rule["separator"]):
                value = value_text(_unquoted(value))
                if value not in _MISSING:
                    name = relation + relation_id(keys) if keys else relation
                    by_relation[name][value] |= owners
        return by_relation

    def _apply_rule(
        self, relation: str, owners: Owners, column: _Column, column_relation: str
    ) -> Owners:
        """Bins the values or leaves them out, as the first table with this column decided."""
        rule = self.rules.setdefault(relation, {})
        is_new = "left_out" not in rule
        entities = (f"{relation}:{value}" for value in owners if self._linked)
        is_linked = any(
            own in self._linked or self._spellings.get(fold(own)) in self._linked
            for own in entities
        )
        name = split_type(column.name)[0] + relation.removeprefix(column_relation)
        is_token = split_type(column.name)[1].startswith("token")
        may_be_tree = self.kind == "items" and self.records.rules.get("trees")
        mark = path_mark(relation, owners) if is_new and may_be_tree else ""
        if mark == ">" or (mark and not is_linked):  # other tables know a value as it is spelled
            rule["path"] = mark
        if "path" in rule:
            paths = {value: STEP.join(levels_of(value, rule["path"])) for value in owners}
            owners = _merged(owners, paths)
        elif is_new and not is_linked and not is_token and self._may_be_measured(name, owners):
            counts = Counter({value: len(having) for value, having in owners.items()})
            if bins := make_bins(counts, self.options.bins):
                rule["bins"] = bins
        if "bins" in rule:
            owners = _merged(owners, {value: bin_label(value, rule["bins"]) for value in owners})
        owners = _merged(owners, self._commonest_spellings(relation, owners))

        if is_new:
            is_nested = all(cell.startswith(("[", "{")) for cell in column.cells)
            needed = _MIN_OWNERS_OF_NESTED if is_nested else 2
            can_tell = len(self._described[column_relation]) >= needed
            tops = {value: value.partition(STEP)[0] for value in owners}
            shared = _shared(_merged(owners, tops) if "path" in rule else owners)
            rule["left_out"] = can_tell and not is_linked and shared < _MIN_SHARED
        if column.is_chosen:
            rule["left_out"] = False
        return {} if rule["left_out"] else owners

    def _may_be_measured(self, name: str, owners: Owners) -> bool:
        """Whether the values could be sizes or dates, and are too many to be shared as they are."""
        last_word = "".join(words_of(name)[-1:])
        has_codes = any(re.fullmatch(r"0[0-9]+", value) for value in owners)
        if not self.options.bins or has_codes or _CODE_WORDS.fullmatch(last_word):
            return False
        return len(owners) > self.options.bins or _shared(owners) <= 0.5

    def _commonest_spellings(self, relation: str, owners: Owners) -> dict[str, str]:
        """Cells are typed by people, so ``ACME`` and ``Acme`` are one brand."""
        prefix = f"{relation}:"
        spellings = {}
        for value in sorted(owners, key=lambda value: (-len(owners[value]), value)):
            entity = self._spellings.setdefault(fold(prefix + value), prefix + value)
            spellings[value] = entity[len(prefix) :]
        return spellings

    def _triples(self, relation: str, owners: Owners) -> Triples:
        heads: list[str] = []
        tails = []
        for value, having in owners.items():
            entity = f"{relation}:{value}"
            self.name(entity, value)
            heads += having
            tails += [entity] * len(having)
        return Triples.of_relation(Coded.of(heads), relation, Coded.of(tails))


def relation_id(column_name: str) -> str:
    return re.sub(r"\s+", "_", column_name.strip().lower())


def _disputes(column: _Column) -> dict[str, list[str]]:
    """The different cells of each owner that should have one, and has more."""
    if not column.is_single:
        return {}
    counts = Counter(owner for owners in column.cells.values() for owner in owners)
    repeated = {owner for owner, count in counts.items() if count > 1}
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for cell, owners in column.cells.items() if repeated else []:
        for owner in owners & repeated if cell not in _MISSING else []:
            spellings[owner].setdefault(fold(cell), cell)
    return {owner: sorted(own.values()) for owner, own in spellings.items() if len(own) > 1}


def _unquoted(value: str) -> str:
    quoted = _QUOTED.fullmatch(value.strip())
    return quoted[1] if quoted else value


def _values_in(cell: str, separator: str) -> Iterable[tuple[str, str]]:
    """Each value, after the keys that lead to it if the cell is a mapping."""
    if (nested := parse_nested(cell)) is not None:
        return [
            (keys + inner_keys, inner)
            for keys, value in leaves(nested)  # which may spell a mapping in its turn
            for inner_keys, inner in leaves(parse_nested(value) or value)
        ]
    if re.fullmatch(r"\[[^\[\]]*\]|\{[^{}]*\}", cell):  # without quotes, as SQL writes an array
        return [("", value.strip(' "')) for value in cell[1:-1].split(",")]
    return [("", value) for value in (cell.split(separator) if separator else [cell])]


def _find_separator(cells: Owners) -> str:
    """A bar, unless commas or semicolons divide parts that also stand alone or change places."""
    texts = [cell for cell in cells if not cell.startswith(("[", "{"))]
    if any("|" in text for text in texts):
        return "|"
    for separator in (";", ","):
        divided = [text for text in texts if separator in text and number_text(text) is None]
        lists = [[fold(part) for part in text.split(separator)] for text in divided]
        if not lists:
            continue
        alone = {fold(text) for text in texts if separator not in text}
        first = {parts[0] for parts in lists}
        later = {part for parts in lists for part in parts[1:]}
        free = alone | (first & later)
        # The "Inc." of "Acme, Inc." is no value, even where "Acme" stands alone.
        is_suffix = any(re.fullmatch(r"inc|ltd|llc|co|jr|sr|the", part) for part in later - free)
        if not is_suffix and sum(not free.isdisjoint(parts) for parts in lists) > len(lists) / 2:
            return separator
    return "|"


def _merged(owners: Owners, new_values: dict[str, str]) -> Owners:
    merged: Owners = defaultdict(set)
    for value, having in owners.items():
        if new_values[value]:
            merged[new_values[value]] |= having
    return merged


def _shared(owners: Owners) -> float:
    """The share of the owners that have a value in common with another."""
    sharing = set().union(*(having for having in owners.values() if len(having) > 1))
    return len(sharing) / max(1, len(set().union(*owners.values())))


def _treatment(rule: FactRule) -> str:
    if "vector_length" in rule:
        return f" (vectors of length {rule['vector_length']})"
    if "is_text" in rule:
        return " (as text)"
    if "path" in rule:
        return " (as a tree)"
    if "bins" in rule:
        return f" (in {len(rule['bins']['labels'])} bins)"
    if rule.get("separator") in (",", ";"):
        return f" (split at {rule['separator']!r}; see --value-separator)"
    return ""


def _listed(names: list[str]) -> str:
    return ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")
