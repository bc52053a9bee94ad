"""Columns that look like feedback and lack its usual names. Each is used, or asked about."""

from collections.abc import Collection
from typing import NoReturn

import numpy as np

from hakg_pyg.data.ids import plain, words_of
from hakg_pyg.data.read.cells import is_blank, parse_number, parse_rating
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.columns import flag, is_usual, naming, split_type
from hakg_pyg.data.read.describing import spread_of
from hakg_pyg.data.read.feedback import event_strength
from hakg_pyg.data.read.roles import Places
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

_RATINGS = {"rating", "ratings", "stars", "star"}
_OPINIONS = _RATINGS | {
    *("score", "rate", "grade", "vote", "feedback", "sentiment", "opinion", "reaction", "thumb"),
    *(
        "thumbs",
        "satisfaction",
        "preference",
        "like",
        "liked",
        "recommend",
        "upvote",
        "relevance",
        "nps",
    ),
}
# Names that mean feedback only where they stand alone, unlike "verified_purchase".
_DEEDS = {
    *("read", "watched", "viewed", "played", "finished", "completed", "click", "purchase"),
    *("purchased", "bought", "converted", "favorite", "favourite", "response", "target", "value"),
}
_FILLERS = {
    *("is", "has", "was", "did", "would", "my", "user", "customer", "given", "review", "event"),
    *(
        "val",
        "value",
        "type",
        "kind",
        "out",
        "of",
        "to",
        "up",
        "overall",
        "explicit",
        "raw",
        "text",
    ),
}
_NOT_OWN = {
    *("average", "avg", "mean", "count", "number", "num", "total", "helpful", "helpfulness"),
    *("id", "date", "time", "timestamp", "at", "risk", "fraud", "credit", "tax", "vat", "discount"),
    *("exchange", "shipping", "currency", "content", "age", "predicted"),
}
_DISLIKES = {"dislike", "disliked", "thumbsdown", "downvote"}
_OF_ANYTHING = {"good", "bad", "up", "down", "positive", "negative"}
_FEW_WORDS = 5  # in a kind of feedback, as against a comment
_EVENT_WORDS = 3  # as in "remove from cart"
_FEW_KINDS = 10
_ENOUGH_REPEATS = 10


def find_suspects(table: Table, free: Collection[int]) -> list[int]:
    """Those of some columns that may be feedback, by their names or their first rows."""
    header = table.header
    roles = ("rating", "label", "event")
    switched_off = [role for role in roles if header.options.column(role) == ""]
    return [
        place
        for place in free
        if not any(is_usual(header.names[place], role) for role in switched_off)
        and (_is_suspect(header.names[place]) or _shows_events(table.sample.get(place)))
    ]


def assign_suspects(table: Table, suspects: list[int], places: Places) -> list[int]:
    """Adds to ``places`` the suspects whose role is plain, and stops at any that is in doubt.

    Returns:
        The places of further columns of events, which count where they say "dislike".
    """
    options = table.header.options
    further = []
    numeric = []
    worded = []
    for place in suspects:
        cells = table.cells(place)
        texts = {text for text in cells.values if not is_blank(text)}
        if not texts or _describes(table, place, places):
            continue
        if _are_events(texts) or _lists_events(cells):
            if options.event_column != "" and places.setdefault("event", place) != place:
                further.append(place)
        elif cells.marks(lambda text: parse_rating(text) is None).mean() < 0.5:
            numeric.append(place)
        elif len(texts) <= _FEW_KINDS and _is_plain(table.header.names[place]):
            worded.append(place)

    _assign_rating(table, numeric, places)
    for place in numeric:
        if place not in places.values():
            _check_numbers(table, place, places)
    if places.keys().isdisjoint(("rating", "label")) and options.event_column != "":
        for place in worded:
            _check_words(table, place)
    return further


def _assign_rating(table: Table, numeric: list[int], places: Places) -> None:
    names = table.header.names
    ratings = [place for place in numeric if not _RATINGS.isdisjoint(_words(names[place]))]
    if not ratings or "rating" in places or table.header.options.rating_column == "":
        return
    if len(ratings) > 1:
        listed = " and ".join(repr(names[place]) for place in ratings)
        raise HAKGError(
            f"{table.source}: {listed} could each be the rating; choose with --rating-column"
        )
    places["rating"] = ratings[0]


def _check_numbers(table: Table, place: int, places: Places) -> None:
    options = table.header.options
    name = table.header.names[place]
    cells = table.cells(place)
    numbers = np.array([parse_rating(text) for text in cells.values], float)
    distinct = set(numbers[~np.isnan(numbers)].tolist())
    if "label" in places or options.rating_column == "" or distinct == {1}:
        return
    if not distinct <= {-1, 0, 1}:
        if "rating" not in places and not _words(name) <= _DEEDS - {"value"} | _FILLERS - {"value"}:
            uses = f"{naming('rating', name)}, or {naming('strength', name)} if it is an amount"
            _ask(table, place, uses, "rating")
        return
    is_unexplained = cells.spread(numbers <= 0, bool)
    if "rating" in places:
        is_unexplained &= ~table.cells(places["rating"]).marks(
            lambda own: (parse_number(own) or 0) > 0
        )
    repeats_event = "event" in places and _words(name).isdisjoint(_OPINIONS)
    if is_unexplained.any() and options.label_column != "" and not repeats_event:
        _ask(table, place, f"{naming('label', name)} if only its true rows are likes", "label")


def _check_words(table: Table, place: int) -> None:
    name = table.header.names[place]
    kinds = [text for text in table.cells(place).values if not is_blank(text)]
    is_short = all(len(kind.split()) <= _FEW_WORDS for kind in kinds)
    if len(kinds) > 1 and is_short and not _words(name).isdisjoint(_OPINIONS):
        uses = f"{naming('event', name)} with --event-strength NAME=-1 for each kind of dislike"
        _ask(table, place, uses, "event")


def _ask(table: Table, place: int, uses: str, role: str) -> NoReturn:
    values = sorted(filter(None, table.cells(place).values))
    examples = ", ".join(repr(value[:20]) for value in values[:: len(values) // 4 + 1])
    raise HAKGError(
        f"{table.source}: {table.header.names[place]!r} looks like feedback ({examples}); "
        f"pass {uses}, or leave it out with {flag(role)} ''"
    )


def _describes(table: Table, place: int, places: Places) -> bool:
    """Whether a column such as ``imdb_rating`` just goes with the item, or with the user."""
    if _is_plain(table.header.names[place]):
        return False
    spreads = [
        spread_of(table.cells(place), table.cells(places[role])) for role in ("item", "user")
    ]
    return any(own.repeats >= _ENOUGH_REPEATS and own.is_constant for own in spreads)


def _is_suspect(name: str) -> bool:
    words = _words(name)
    return _is_plain(name) or (not words.isdisjoint(_OPINIONS) and words.isdisjoint(_NOT_OWN))


def _is_plain(name: str) -> bool:
    """Whether a name speaks of feedback, and of nothing else."""
    words = _words(name)
    meanings = _OPINIONS | _DEEDS
    return not words.isdisjoint(meanings) and words <= meanings | _FILLERS


def _words(name: str) -> set[str]:
    words = (word.rstrip("0123456789") for word in words_of(split_type(name)[0]))
    return set(filter(None, words))


def _shows_events(cells: Coded | None) -> bool:
    """Whether the values alone show a column of events. The weather too can be good or bad."""
    if cells is None or not _lists_events(cells):
        return False
    return not _OF_ANYTHING.issuperset(
        kind.lower() for kind in cells.values if _strength(kind) is not None
    )


def _lists_events(cells: Coded) -> bool:
    """Whether a column's few values have "dislike", or are mostly events and not all likes."""
    kinds = {text for text in cells.values[:100] if not is_blank(text)}
    if not 1 < len(kinds) <= 2 * _FEW_KINDS:
        return False
    if not _DISLIKES.isdisjoint(map(plain, kinds)):
        return True
    known = [strength for kind in kinds if (strength := _strength(kind)) is not None]
    return len(known) > 0.6 * len(kinds) and min(known) <= 0


def _are_events(kinds: set[str]) -> bool:
    is_few = len(kinds) <= 2 * _FEW_KINDS
    return is_few and all(_strength(kind) is not None for kind in kinds)


def _strength(kind: str) -> float | None:
    return event_strength(kind, {}) if len(words_of(kind)) <= _EVENT_WORDS else None
