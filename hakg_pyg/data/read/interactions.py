"""Reading tables of interactions: who touched what, when, and with what feeling."""

import secrets
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from hakg_pyg.data.events import DISLIKE, Events
from hakg_pyg.data.ids import words_of
from hakg_pyg.data.options import Options
from hakg_pyg.data.read import keys, room
from hakg_pyg.data.read.cells import (
    is_blank,
    parse_label,
    parse_number,
    parse_rating,
    without_thousands_marks,
)
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.columns import flag, is_usual, naming, split_type
from hakg_pyg.data.read.describing import Describer, Descriptions
from hakg_pyg.data.read.feedback import (
    Scale,
    UnclearZeros,
    event_strength,
    find_scale,
    find_unrated,
    is_rating_event,
)
from hakg_pyg.data.read.formats import Purpose
from hakg_pyg.data.read.opinions import assign_suspects, find_suspects
from hakg_pyg.data.read.roles import OPTIONAL_ROLES, find_places
from hakg_pyg.data.read.statuses import failed_rows, find_statuses, undone_rows
from hakg_pyg.data.read.table import Table
from hakg_pyg.data.read.times import at_times_of_day, holds_compact_dates, read_times
from hakg_pyg.errors import HAKGError
from hakg_pyg.memory import TooLargeError

NAMED_ROLES = (*OPTIONAL_ROLES, "creator", "time_of_day", "status")
_MEASURES = {"hours", "minutes", "seconds", "duration", "count", "quantity", "amount", "plays"}
_GUEST = secrets.token_hex()  # the user of a basket that has none, while a table is read
_LARGEST = 1e18  # a float32 holds the product of two


def interactions_purpose(options: Options, rules: dict[str, Any]) -> Purpose:
    positions = ["user", "item", "rating", "time"]
    roles = [["user", "item"], ["user", "lines"], ["basket", "item"]]
    return Purpose(options, roles, positions, rules.get("columns", {}))


def events_of(users: Coded, items: Coded) -> Events:
    """A like for each row of two columns of ids."""
    return Events(users.codes, items.codes, user_ids=users.values, item_ids=items.values)


def check_named_columns(table: Table, options: Options) -> None:
    """Refuses options that speak of a column which the table lacks."""
    for role in ("user", "item", *NAMED_ROLES):
        if (name := options.column(role)) and not table.header.called(name):
            raise HAKGError(f"{table.source}: {table.header.missing(name)}")
    if options.needs_times or options.date_format is not None:
        table.require("time")


class InteractionReader:
    """Reads one table of interactions.

    Args:
        table: The table.
        options: How to read it.
        rules: What earlier tables showed about this source, such as the scale of its ratings.
            These rules are followed, and those that this table is the first to show are added.
        item_keys: The names of the columns by which the item tables are keyed.
        describer: Looks for the items' names and facts, if those are wanted.

    Attributes:
        guests: Once the table is read, the likes that have a basket and no user.
    """

    def __init__(
        self,
        table: Table,
        options: Options,
        rules: dict[str, Any],
        item_keys: Collection[str] = (),
        describer: Describer | None = None,
    ) -> None:
        self.table = table
        self.options = options
        self.rules = rules
        self.dropped: Counter[str] = Counter()
        self.descriptions = Descriptions({}, {})
        self.guests = Events.of_rows([])
        self._describer = describer
        self._names = list(table.header.names)  # without the columns that are made from them
        self._places = find_places(table, item_keys, is_first="columns" not in rules)
        self._statuses = [
            place for place in find_statuses(table.header) if place not in self._places.values()
        ]
        self._meanings = {"user": "user", "item": "item"}  # of the columns that were used
        self._other_meanings: dict[int, str] = {}  # by place

    def read(self) -> Events:
        """The rows that can be used, in the table's own ids."""
        taken = {*self._places.values(), *self._statuses}
        free = [place for place in self.table.header.named() if place not in taken]
        cleared = self.rules.get("not_feedback", [])
        suspects = find_suspects(
            self.table, [own for own in free if self._names[own] not in cleared]
        )
        self._load([*taken, *suspects], free)
        users, items = self._read_keys()
        rows = events_of(users, items)
        if len(rows):
            self._add_columns(rows, suspects)
        if _GUEST in users.values:
            rows, users, items = self._without_guests(rows, users.equals(_GUEST))
        if self._describer and len(rows):
            used = self._used().keys() - {self._places.get("creator")}
            self.descriptions = self._describer.describe(users, items, used)
            self._other_meanings |= self._describer.meanings
        self.table.unload()

        places = {role: self._places[role] for role in self._meanings}
        names = {role: self._names[own] for role, own in places.items() if own < len(self._names)}
        self.rules["columns"] = names | self.rules.get("columns", {})
        return rows

    def require_asked_feedback(self, asked: Options) -> None:
        """Refuses options for ratings or events, if the table that was read has none."""
        has_ratings = not self._places.keys().isdisjoint(("rating", "label"))
        if (asked.min_rating is not None or asked.unrated) and not has_ratings:
            self.table.require("rating")
        if asked.event_strengths and "event" not in self._places:
            self.table.require("event")

    def remark(self) -> str:
        """What each column was taken to be."""
        names = [split_type(name)[0] for name in self.table.header.names]
        used = self._used()
        parts = [f"{names[place]} is the {used[place]}" for place in sorted(used) if used[place]]
        if unused := [name for place, name in enumerate(names) if name and place not in used]:
            parts.append(f"not used: {', '.join(unused)}")
        return f"{self.table.name}: {'; '.join(parts)}"

    def _used(self) -> dict[int, str]:
        by_role = {self._places[role]: meaning for role, meaning in self._meanings.items()}
        return self._other_meanings | by_role

    def _load(self, needed: list[int], free: list[int]) -> None:
        """Loads the columns that are needed, and those free ones that may describe the items."""
        ids = [self._places["user"], self._places["item"]]
        if "creator" in self._places:
            free = [*free, self._places["creator"]]
        further = self._describer.choose(ids[1], free) if self._describer else []
        try:
            self.table.load(ids, [*needed, *further], self._places.get("time"))
        except HAKGError as error:
            is_asked_for = self.options.name_column or self.options.fact_columns
            if not further or is_asked_for or isinstance(error, TooLargeError):
                raise
            self._describer = None  # a fault in a column that nobody asked for stops nothing
            self.table.load(ids, needed, self._places.get("time"))

    def _read_keys(self) -> tuple[Coded, Coded]:
        """The user and the item of each row, once the rows that cannot be used are dropped."""
        table, places = self.table, self._places
        keys.continue_orders(table, places, self._statuses)
        for place in self._statuses:
            self.dropped["rows of failed orders"] += table.drop(failed_rows(table, place))
        self._drop_placeholders("user")
        if table.has_blanks(places["item"]):  # as a damaged line has, which must be refused
            table.ids(places["user"], "user")
        self.dropped["rows with an empty list of items"] += keys.unpack_baskets(
            table, places["item"]
        )
        self._drop_placeholders("item")
        return self._ids()

    def _ids(self) -> tuple[Coded, Coded]:
        table, places = self.table, self._places
        items = table.ids(places["item"], "item")
        if "creator" in places:
            items = self._with_creators(items)
        return table.ids(places["user"], "user"), items

    def _with_creators(self, titles: Coded) -> Coded:
        place = self._places["creator"]
        creators = self.table.cells(place)
        if not self._is_settled("creator"):
            if not keys.shares_titles(titles, creators):
                return titles
            if "columns" in self.rules:
                raise HAKGError(
                    f"{self.table.source}: two items share a title, and earlier items go by their "
                    f"titles alone; read all the data with {naming('creator', self._names[place])}"
                )
        self._meanings["creator"] = "creator, which starts the item's id"
        return keys.with_creators(titles, creators)

    def _drop_placeholders(self, role: str) -> None:
        placeholders = keys.find_placeholders(self.table, self._places, role, self.rules)
        ids = self.table.cells(self._places[role])
        if placeholders.isdisjoint(ids.values):
            return
        is_missing = ids.marks(placeholders.__contains__)
        if role == "user" and "basket" in self._places:
            guests = ids.mapped(lambda own: _GUEST if own in placeholders else own)
            self.table.replace(self._places[role], guests)
            needed = [self._places[own] for own in ("basket", "time") if own in self._places]
            lacking = [
                self.table.cells(own).marks(is_blank)
                for own in needed
                if self.table.has_blanks(own)
            ]
            is_missing &= np.any(lacking, axis=0)
        self.dropped[f"rows with no {role}"] += self.table.drop(is_missing)

    def _without_guests(self, rows: Events, is_guest: np.ndarray) -> tuple[Events, Coded, Coded]:
        """The other rows, and their users and items."""
        room.require_room(2 * rows.nbytes, self.table.source)
        self.guests = rows.select(is_guest).liking()
        self.dropped["rows with no user"] += self.table.drop(is_guest)
        users, items = self._ids()
        columns = rows.select(~is_guest).columns | events_of(users, items).columns
        return Events(**columns, user_ids=users.values, item_ids=items.values), users, items

    def _add_columns(self, rows: Events, suspects: list[int]) -> None:
        suspects = [*suspects, *self._share_out_values()]
        further_events = assign_suspects(self.table, suspects, self._places)
        # The label comes first, as it may turn out to be the rating.
        for role, add in [
            ("label", self._add_labels),
            ("rating", self._add_ratings),
            ("event", self._add_events),
            ("strength", self._add_amounts),
            ("time", self._add_times),
            ("basket", self._add_baskets),
        ]:
            if role in self._places:
                add(rows, self._places[role])
        if rows.amounts is not None and rows.verdicts is not None:
            rows.amounts[rows.amounts == 0] = 1  # a view or a rating needs no quantity to count

        for place in self._statuses:
            self._add_dislikes(rows, place, undone_rows(self.table, place))
        for place in further_events:
            cells = self.table.cells(place)
            self._add_dislikes(rows, place, cells.spread(self._event_strengths(cells) < 0, bool))
        used = self._used()
        unused = [place for place in suspects if place not in used]
        filled = [place for place in unused if any(self.table.cells(place).values)]
        self.rules.setdefault("not_feedback", [self._names[place] for place in filled])

    def _share_out_values(self) -> list[int]:
        """An event's value is a rating where the event is one, and elsewhere a strength.

        Returns:
            Its place if it holds words instead, which may be feedback of another kind.
        """
        places = self._places
        if "value" not in places:
            return []
        place = places["value"]
        values = self.table.cells(place)
        if values.marks(lambda text: parse_number(text) is None).mean() > 0.5:
            return [] if places.get("rating") == place else [places.pop("value")]
        is_rating = self.table.cells(places["event"]).marks(is_rating_event)
        if places.get("rating") == place and (is_rating.any() or "rated_events" in self.rules):
            del places["rating"]
        elif place in (places.get(role) for role in OPTIONAL_ROLES):
            return []
        for role, is_own in [("rating", is_rating), ("strength", ~is_rating)]:
            own = values.only(is_own)
            if role not in places and self.options.column(role) != "" and any(own.values):
                places[role] = self.table.add(f"{self._names[place]} of {role}s", own)
                self._other_meanings[place] = ""
                if role == "rating":
                    self.rules["rated_events"] = True
        return []

    def _add_dislikes(self, rows: Events, place: int, is_disliked: np.ndarray) -> None:
        if is_disliked.any():
            rows.verdicts = np.where(is_disliked, np.int8(DISLIKE), rows.column("verdicts"))
        self._other_meanings[place] = f"status ({is_disliked.sum():,} rows are dislikes)"

    def _add_times(self, rows: Events, place: int) -> None:
        clock = self.rules.get("clock", {}).copy()
        time_of_day = self._places.get("time_of_day")
        if time_of_day is not None and holds_compact_dates(self.table.cells(place)):
            clock.setdefault("dates", True)
        may_be_empty = "columns" in self.rules and self.table.has_blanks(place)
        if may_be_empty and all(map(is_blank, self.table.cells(place).values)):
            return  # later rows need no times
        try:
            times = read_times(self.table, place, clock, self.options.date_format)
            if time_of_day is not None and clock["dates"]:
                times = at_times_of_day(times, self.table, time_of_day)
                self._meanings["time_of_day"] = "time of day"
        except HAKGError as error:
            is_asked_for = self.options.time_column or self.options.date_format
            if self.options.split != "random" or is_asked_for or isinstance(error, TooLargeError):
                raise
            return
        rows.times = times
        self.rules["clock"] = clock
        self._meanings["time"] = "time"

    def _add_baskets(self, rows: Events, place: int) -> None:
        """A digest stands for the id, so that baskets need no vocabulary to grow."""
        cells = self.table.cells(place)
        ids = np.array([value.removesuffix(".0") for value in cells.values], dtype=object)
        digests = pd.util.hash_array(ids, categorize=False).view(np.int64)
        rows.baskets = cells.spread(np.where(ids == "", 0, digests), np.int64)
        self._meanings["basket"] = "basket"

    def _add_labels(self, rows: Events, place: int) -> None:
        if not self._holds("label", parse_label):
            return  # such as a record label
        values = self._numbers("label", parse_label)
        is_binary = np.isin(values[~np.isnan(values)], (-1, 0, 1)).all()
        could_be_rating = "rating" not in self._places and self.options.label_column is None
        if could_be_rating and (self.options.min_rating is not None or not is_binary):
            self._places["rating"] = place
        elif not np.isnan(values).all() or self._is_settled("label"):
            _add_verdicts(rows, self.table.cells(place), np.where(values > 0, 1, -1))
            self._meanings["label"] = "label (a like if positive)"

    def _add_ratings(self, rows: Events, place: int) -> None:
        cells = self.table.cells(place)
        values = self._numbers("rating", parse_rating)
        if "scale" not in self.rules and (scale := self._find_scale(place, values)):
            self.rules["scale"] = scale
        if "scale" not in self.rules:
            return
        scale = self.rules["scale"]
        codes = scale.get("unrated", []) if self.options.unrated is None else self.options.unrated
        found_codes = [code for code in codes if code in values]
        values[np.isin(values, codes)] = np.nan
        is_unrated = np.isnan(values)
        min_rating = self.options.min_rating

        if scale["kind"] == "amounts" and min_rating is None:
            _add_amounts(rows, cells, values)
            self._meanings["rating"] = "strength"
            if self.options.strength_column is None:
                self._places.pop("strength", None)
            return
        min_like = scale["min_like"] if min_rating is None else min_rating
        verdicts = np.where(values >= min_like, 1, -1)
        if scale["kind"] == "labels":
            if "rated_events" in self.rules:
                verdicts[is_unrated] = 0  # these are the other events
            self._meanings["rating"] = f"label (a like from {min_like:g})"
        else:
            if min_rating is None or min_rating == 0:  # which counts every row
                verdicts[is_unrated] = 0  # bought or watched, and not rated
            levels = np.where(is_unrated, scale["min_like"], values).clip(0.01, scale["top"])
            _add_levels(rows, cells, levels)
            line = "above 0" if 0 < min_like < 1e-9 else f"from {min_like:g}"
            unrated = "".join(f", and {code:g} is unrated" for code in found_codes)
            self._meanings["rating"] = f"rating (a like {line}{unrated})"
        _add_verdicts(rows, cells, verdicts)

    def _find_scale(self, place: int, values: np.ndarray) -> Scale | None:
        """``None`` if no row is rated, so that a later table can show the scale."""
        if np.isnan(values).all():
            return None
        name = self.table.header.names[place]
        if is_usual(name, "strength") or not _MEASURES.isdisjoint(words_of(name)):
            return Scale(kind="amounts", min_like=0.0, top=float("inf"))
        counts = self.table.cells(place).counts()
        codes = self.options.unrated
        if codes is None:
            codes = self._find_unrated(place, values, counts)
        is_rated = ~np.isin(values, codes) & ~np.isnan(values)
        if not is_rated.any():
            return None
        scale = find_scale(values[is_rated], counts[is_rated])
        if "rated_events" in self.rules and (values[is_rated] == 1).all():  # stars, not labels
            scale = Scale(kind="ratings", min_like=3.0, top=5.0)
        scale["unrated"] = list(codes)
        return scale

    def _find_unrated(self, place: int, values: np.ndarray, counts: np.ndarray) -> list[float]:
        has_event = "event" in self._places and "rated_events" not in self.rules
        try:
            return find_unrated(values, counts, "label" in self._meanings or has_event)
        except UnclearZeros as unclear:
            raise HAKGError(
                f"{self.table.source}: {unclear}, which could mean unrated or the lowest rating; "
                "pass --unrated 0 for the first, or --unrated '' for the second"
            ) from None

    def _event_strengths(self, cells: Coded) -> np.ndarray:
        """For each distinct event, with NaN for one that is unknown."""
        given = self.options.event_strengths or {}
        return np.array([event_strength(event, given) for event in cells.values], float)

    def _add_events(self, rows: Events, place: int) -> None:
        cells = self.table.cells(place)
        strengths = self._event_strengths(cells)
        if np.isnan(strengths).all() and not self._is_settled("event"):
            return
        strengths = np.nan_to_num(strengths, nan=1.0)
        _add_levels(rows, cells, strengths.clip(min=0))
        # A mere view does not take back a dislike, but a purchase does.
        _add_verdicts(rows, cells, np.where(strengths < 0, -1, strengths > 1))
        listed = sorted(set(zip(strengths.tolist(), cells.values, strict=True)))
        shown = [f"{event or 'blank'} {strength:g}" for strength, event in listed[:12]]
        self._meanings["event"] = f"event ({', '.join(shown)})"

    def _add_amounts(self, rows: Events, place: int) -> None:
        if self._holds("strength", parse_number):
            _add_amounts(rows, self.table.cells(place), self._numbers("strength", parse_number))
            self._meanings["strength"] = "strength"

    def _is_settled(self, role: str) -> bool:
        """Whether a column has its role by an option or an earlier table, not by its name alone."""
        return bool(self.options.column(role)) or role in self.rules.get("columns", {})

    def _holds(self, role: str, parse: Callable[[str], float | None]) -> bool:
        """Whether a column is what its name suggests, judged by most of its rows."""
        if self._is_settled(role):
            return True
        cells = self.table.cells(self._places[role])
        is_other = [parse(value) is None for value in cells.values]
        return not any(is_other) or cells.spread(is_other, bool).mean() <= 0.5

    def _numbers(self, role: str, parse: Callable[[str], float | None]) -> np.ndarray:
        """A number for each distinct value of a column, with NaN for a blank."""
        place = self._places[role]
        values = self.table.cells(place).values
        numbers = [parse(value) for value in without_thousands_marks(values)]
        if None in numbers:
            fix = f"correct it, or leave the column out with {flag(role)} ''"
            problem = f"the {role} is not a number such as 4, 4.5 or 4,5; {fix}"
            self.table.fail(place, values[numbers.index(None)], problem)
        return np.array(numbers, dtype=np.float64)


def _add_verdicts(rows: Events, cells: Coded, verdicts: np.ndarray) -> None:
    """A row is a dislike if any of its columns says so."""
    new = cells.spread(verdicts, np.int8)
    if rows.verdicts is not None:
        new = np.where(np.minimum(rows.verdicts, new) < 0, -1, np.maximum(rows.verdicts, new))
    rows.verdicts = new


def _add_levels(rows: Events, cells: Coded, levels: np.ndarray) -> None:
    new = cells.spread(levels.clip(max=_LARGEST), np.float32)
    rows.levels = new if rows.levels is None else rows.levels * new


def _add_amounts(rows: Events, cells: Coded, amounts: np.ndarray) -> None:
    new = cells.spread(np.nan_to_num(amounts, nan=1).clip(-_LARGEST, _LARGEST), np.float32)
    if rows.amounts is not None:  # two negative columns describe one return, and must not cancel
        new = np.where(np.minimum(rows.amounts, new) < 0, -1, 1) * np.abs(rows.amounts * new)
    rows.amounts = new
