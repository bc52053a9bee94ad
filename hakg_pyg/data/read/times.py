"""A column of times, as whole numbers that sort as the times do."""

from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hakg_pyg.data.read.cells import is_blank, number_text
from hakg_pyg.data.read.coded import Coded, Column, chunks_of, is_text
from hakg_pyg.data.read.dates import (
    UnclearDate,
    find_day_first,
    has_year,
    parse_date,
    parse_time_of_day,
)
from hakg_pyg.data.read.table import Table

_FORMAT_FIX = "pass --date-format, such as %d/%m/%Y or %m/%d/%Y"
_NO_TIMES_FIX = "or read no times, with --split random"
_SAMPLE = 1000
_LARGEST = 2**63 - 1
_DAY = 86_400 * 10**9
_UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
_OUR_AGE = (3e8, 5e9)  # in seconds: from 1979 to 2128


class Clock(TypedDict, total=False):
    """How a source writes its times. What is not yet known is filled in as tables are read."""

    dates: bool  # or else plain numbers
    day_first: bool
    scale: int  # what plain numbers are multiplied by, so that their fractions are kept
    per_second: int  # how far the times advance in a second, or 0 if they are only an order


def read_times(table: Table, place: int, clock: Clock, date_format: str | None) -> np.ndarray:
    """Nanoseconds since 1970 for dates, and plain numbers as they are."""
    times = _read(table, place, clock, date_format)
    if "per_second" not in clock:
        clock["per_second"] = find_rate(times, clock)
    elif clock["per_second"] and not clock["dates"]:
        rates = _rates(times, clock)
        is_other = (rates > 0) & (rates != clock["per_second"])
        if is_other.any():
            row = is_other.argmax()
            own, earlier = (
                _UNITS[rate // clock["scale"]] for rate in (rates[row], clock["per_second"])
            )
            cells = table.cells(place)
            problem = f"the time is in {own}, and the earlier ones are in {earlier}; convert it"
            table.fail(place, cells.values[cells.codes[row]], problem)
    return times


def holds_times_of_day(cells: Coded) -> bool:
    """Whether most of a column's first values are like ``08:30`` or ``8:30 PM``."""
    texts = [text for text in cells.values[:_SAMPLE] if not is_blank(text)]
    return sum(parse_time_of_day(text) is not None for text in texts) > len(texts) / 2


def holds_compact_dates(cells: Coded) -> bool:
    """Whether a column's first values could be dates such as ``20240131``."""
    return all(
        text.isdecimal() and parse_date(text, None) is not None for text in cells.values[:_SAMPLE]
    )


def at_times_of_day(dates: np.ndarray, table: Table, place: int) -> np.ndarray:
    """The dates with a column's times of day, wherever they have none of their own."""
    cells = table.cells(place)
    offsets = [0 if is_blank(text) else parse_time_of_day(text) for text in cells.values]
    if None in offsets:
        fix = "correct it, or leave the column out with --time-of-day-column ''"
        table.fail(place, cells.values[offsets.index(None)], f"not a time of day; {fix}")
    times = cells.spread(offsets, np.int64)
    times[dates % _DAY != 0] = 0
    times += dates
    return times


def find_rate(times: np.ndarray, clock: Clock) -> int:
    """The ``per_second`` of a source with these times."""
    if clock["dates"]:
        return 10**9
    return int(_rates(np.median(times, keepdims=True), clock)[0])


def _rates(times: np.ndarray, clock: Clock) -> np.ndarray:
    """For each number, the rate at which it would be a Unix time of our age, or 0."""
    rates = np.zeros(len(times), np.int64)
    for unit in _UNITS:
        rate = unit * clock["scale"]
        rates[(times >= _OUR_AGE[0] * rate) & (times < _OUR_AGE[1] * rate)] = rate
    return rates


def _read(table: Table, place: int, clock: Clock, date_format: str | None) -> np.ndarray:
    column = table.raw(place)
    if not len(column):
        return np.empty(0, dtype=np.int64)
    is_typed = pa.types.is_timestamp(column.type)
    if "dates" not in clock:
        clock["dates"] = is_typed or date_format is not None or not _mostly_numbers(column)

    if clock["dates"]:
        could_be_iso = is_typed or (is_text(column) and date_format is None)
        if could_be_iso and (moments := _iso_dates(column)) is not None:
            return moments
        return _parse_dates(table, place, clock, None if is_typed else date_format)

    times = None if is_typed else _whole_numbers(column, clock)
    return _parse_numbers(table, place, clock) if times is None else times


def _mostly_numbers(column: Column) -> bool:
    texts = [text for text in Coded.of(column[:_SAMPLE]).values if not is_blank(text)]
    return sum(number_text(text) is not None for text in texts) > len(texts) / 2


def _cast(column: Column, arrow_type: pa.DataType) -> np.ndarray | None:
    """A new array of int64 or float64, or ``None`` unless Arrow can cast every cell."""
    if column.null_count:
        return None
    values = np.empty(len(column), np.float64 if arrow_type == pa.float64() else np.int64)
    end = 0
    try:
        if len(column) > _SAMPLE:
            _trimmed(column[:_SAMPLE]).cast(
                arrow_type
            )  # a cast that fails is slow on a long column
        for chunk in chunks_of(column):
            own = _trimmed(chunk).cast(arrow_type).to_numpy(zero_copy_only=False)
            values[end : end + len(own)] = own.view(values.dtype)
            end += len(own)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return values


def _trimmed(column: Column) -> Column:
    return pc.ascii_trim_whitespace(column) if is_text(column) else column


def _largest(numbers: np.ndarray) -> float:
    return max(abs(numbers.min().item()), abs(numbers.max().item()))


def _iso_dates(column: Column) -> np.ndarray | None:
    """``None`` unless Arrow can read every cell as a date, and all of them fit."""
    # Microseconds first, since Arrow 20 lets the year 9999 overflow in nanoseconds.
    for unit, nanoseconds in [("us", 1000), ("ns", 1)]:
        for zone in (None, "UTC"):
            if (ticks := _cast(column, pa.timestamp(unit, zone))) is not None:
                if _largest(ticks) > _LARGEST // nanoseconds:
                    return None
                ticks *= nanoseconds
                return ticks
    return None


def _whole_numbers(column: Column, clock: Clock) -> np.ndarray | None:
    """``None`` unless Arrow can read every cell as a number, and all of them fit."""
    numbers = _cast(column, pa.int64())
    if numbers is None:
        numbers = _cast(column, pa.float64())
    if numbers is None or not np.isfinite(numbers).all():
        return None
    largest = _largest(numbers)
    if "scale" not in clock:
        has_fractions = numbers.dtype.kind == "f" and (numbers % 1 != 0).any()
        scales = [scale for scale in (10**6, 10**3) if largest * scale < _LARGEST / 2]
        clock["scale"] = scales[0] if has_fractions and scales else 1
    if largest * clock["scale"] > _LARGEST:
        return None
    if clock["scale"] > 1:
        numbers *= clock["scale"]
    return numbers.round(out=numbers).astype(np.int64) if numbers.dtype.kind == "f" else numbers


def _parse_numbers(table: Table, place: int, clock: Clock) -> np.ndarray:
    cells = _filled_cells(table, place)
    texts = []
    for value in cells.values:
        text = number_text(value)
        if text is None:
            table.fail(place, value, "the time is not a number, as the others are")
        texts.append(text)
    numbers = _whole_numbers(pa.array(texts), clock)
    if numbers is None:
        largest = max(range(len(texts)), key=lambda code: abs(float(texts[code])))
        table.fail(place, cells.values[largest], "the time is too large")
    return cells.spread(numbers, np.int64)


def _parse_dates(table: Table, place: int, clock: Clock, date_format: str | None) -> np.ndarray:
    cells = _filled_cells(table, place)
    if date_format is None and "day_first" not in clock:
        try:
            day_first = find_day_first(cells.values)
        except UnclearDate as unclear:
            table.fail(place, unclear.text, f"{unclear}; {_FORMAT_FIX}, {_NO_TIMES_FIX}")
        if day_first is not None:
            clock["day_first"] = day_first

    moments = []
    for value in cells.values:
        moment = parse_date(value, clock.get("day_first"), date_format)
        if moment is None:
            table.fail(place, value, _why_no_date(value, date_format))
        if abs(moment) > _LARGEST:
            table.fail(place, value, f"a date must lie between 1678 and 2261; {_NO_TIMES_FIX}")
        moments.append(moment)
    return cells.spread(moments, np.int64)


def _why_no_date(text: str, date_format: str | None) -> str:
    if date_format is not None:
        return f"not a date in the date format {date_format}"
    problem = "not a date" if has_year(text) else "a date needs a four-digit year to be clear"
    return f"{problem}; {_FORMAT_FIX}, {_NO_TIMES_FIX}"


def _filled_cells(table: Table, place: int) -> Coded:
    cells = table.cells(place)
    for value in filter(is_blank, cells.values):
        table.fail(place, value, f"the time is missing; fill it in, {_NO_TIMES_FIX}")
    return cells
