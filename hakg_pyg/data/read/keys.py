"""Whose each row is and what it is about: continued orders, placeholders, lists and titles."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from hakg_pyg.data.ids import fold, plain
from hakg_pyg.data.read import room
from hakg_pyg.data.read.cells import NOTHING, leaves, parse_nested
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.roles import Places
from hakg_pyg.data.read.table import Table

# These could be somebody's name, or a title. Among codes they are not.
_NOTHING_AMONG_CODES = {
    *("null", "nan", "NaN", "None", "none", "N/A", "n/a", "undefined", "-", "-1", "-1.0"),
    *("unknown", "Unknown", "guest", "Guest", "anonymous", "Anonymous"),
}
_NUMBER = re.compile(r"(0|[1-9][0-9]*)(\.0)?")
_CODE = re.compile(r"[0-9@]")
_GUEST_IDS = {"0", "0.0", *_NOTHING_AMONG_CODES}


def continue_orders(table: Table, places: Places, statuses: Collection[int]) -> None:
    """Gives each line of an order the user, time and status that only one of its lines states."""
    if "basket" not in places or "session" in plain(table.header.names[places["basket"]]):
        return
    of_order = [places[role] for role in ("user", "time", "time_of_day") if role in places]
    of_either = [*statuses, *([places["event"]] if "event" in places else [])]
    incomplete = [place for place in [*of_order, *of_either] if table.has_blanks(place)]
    if not incomplete:
        return

    table.cells(places["user"]).require_room_to_compare()
    has_no_user = table.cells(places["user"]).equals("")
    orders = table.cells(places["basket"]).mapped()
    is_bare = orders.equals("") & has_no_user
    if is_bare.any():  # a line that does not even name its order belongs to the one above
        for place in of_order:
            is_bare &= table.cells(place).equals("")
        orders = orders.select(np.maximum.accumulate(np.where(is_bare, 0, np.arange(len(is_bare)))))
        table.replace(places["basket"], orders)

    has_order = ~orders.equals("")
    for place in incomplete:
        cells = table.cells(place).mapped()
        is_stated = has_order & ~cells.equals("")
        takes = has_order & ~is_stated
        is_cancellation = "cancel" in plain(table.header.names[place])
        if place in of_either and not is_cancellation and not _once_each(orders, is_stated):
            takes &= has_no_user  # on a full line, a blank says that this line was not returned
        table.replace(place, _filled(cells, orders, is_stated, takes))


def find_placeholders(table: Table, places: Places, role: str, rules: dict[str, Any]) -> set[str]:
    """What stands for no ``"user"``, or for no ``"item"``, in this table and in earlier ones."""
    if (given := table.header.options.placeholders) is not None:
        return {"", *given, *(f"{text}.0" for text in given)}
    ids = table.cells(places[role])
    if f"no_{role}" not in rules:
        others = set(ids.values) - NOTHING - _NOTHING_AMONG_CODES
        rules[f"no_{role}"] = sorted(_NOTHING_AMONG_CODES) if _are_codes(others) else []
    if role == "user" and "person" in places:
        shared = _shared_by_people(ids, table.cells(places["person"]))
        rules["no_user"] = sorted({*rules["no_user"], *shared})
    return NOTHING.union(rules[f"no_{role}"])


def unpack_baskets(table: Table, place: int) -> int:
    """Makes a row for each item of a list, and counts the rows whose list is empty."""
    cells = table.cells(place)
    baskets = {}
    for code, value in enumerate(cells.values):
        if value.startswith("[") and (nested := parse_nested(value)) is not None:
            inside = list(leaves(nested))
            if any(keys for keys, _ in inside):
                table.fail(place, value, "a list of items should hold their ids alone")
            baskets[code] = [item for _, item in inside]
    if not baskets:
        return 0
    contents = [baskets.get(code, [value]) for code, value in enumerate(cells.values)]
    sizes = cells.spread([len(basket) for basket in contents], np.int64)
    room.require_room(room.COMPARED_ROW * sizes.sum(), table.source)
    table.keep(np.repeat(np.arange(len(sizes)), sizes))
    table.replace(
        place, Coded.of([item for code in cells.codes.tolist() for item in contents[code]])
    )
    return int((sizes == 0).sum())


def shares_titles(titles: Coded, creators: Coded) -> bool:
    """Whether these are titles rather than codes, and one of them is by two creators."""
    if sum(map(bool, map(_CODE.search, titles.values))) > len(titles.values) / 2:
        return False
    return bool((_variety(titles.mapped(), creators) > 1).any())


def with_creators(titles: Coded, creators: Coded) -> Coded:
    """Ids such as ``Band A - Intro``. A title that is one already, or has no creator, stays."""

    def joined(title: str, creator: str) -> str:
        is_whole = creator in NOTHING or title.startswith(f"{creator} - ")
        return title if is_whole else f"{creator} - {title}"

    titles.require_room_to_compare()
    width = len(creators.values)
    pairs, codes = np.unique(titles.codes * np.int64(width) + creators.codes, return_inverse=True)
    ids = [joined(titles.values[own // width], creators.values[own % width]) for own in pairs]
    return Coded(ids, codes.astype(np.int32))


def _once_each(orders: Coded, is_stated: np.ndarray) -> bool:
    """Whether a column is stated on one line of most orders, and never on two."""
    counts = np.bincount(orders.codes[is_stated], minlength=len(orders.values))
    return bool(counts.max() == 1 and counts.mean() > 0.5)


def _filled(cells: Coded, orders: Coded, is_stated: np.ndarray, takes: np.ndarray) -> Coded:
    """The cells, with their order's value in those that take it, if the order has just one."""
    lowest = np.full(len(orders.values), len(cells.values), np.int32)
    highest = np.full(len(orders.values), -1, np.int32)
    np.minimum.at(lowest, orders.codes[is_stated], cells.codes[is_stated])
    np.maximum.at(highest, orders.codes[is_stated], cells.codes[is_stated])
    takes = takes & (lowest == highest)[orders.codes]
    codes = np.where(takes, highest[orders.codes], cells.codes)
    return Coded(cells.values, codes).select(slice(None))


def _are_codes(ids: set[str]) -> bool:
    """Two plain numbers are enough to tell. It takes more of any other ids with digits."""
    if len(ids) > 3:
        return all(map(_CODE.search, ids))
    return len(ids) > 1 and all(map(_NUMBER.fullmatch, ids))


def _shared_by_people(users: Coded, people: Coded) -> list[str]:
    """The ids under which a shop files its guests, as their e-mail addresses or names show."""
    if _GUEST_IDS.isdisjoint(users.values):
        return []
    variety = _variety(users, people).tolist()
    return [
        user
        for user, count in zip(users.values, variety, strict=True)
        if count > 1 and user in _GUEST_IDS
    ]


def _variety(keys: Coded, cells: Coded) -> np.ndarray:
    """For each key, how many different values it has, apart from blanks and spellings."""
    cells.require_room_to_compare()
    cells = cells.mapped(lambda text: "" if text in NOTHING else fold(text))
    width = len(cells.values)
    pairs = np.unique((keys.codes * np.int64(width) + cells.codes)[~cells.equals("")])
    return np.bincount(pairs // max(width, 1), minlength=len(keys.values))
