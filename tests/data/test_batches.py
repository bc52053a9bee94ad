"""Tables are read in batches, whose size changes no result and no error."""

import gzip
from functools import partial

import numpy as np
import pandas as pd
import pytest

from hakg_pyg import memory, progress
from hakg_pyg.data import describe, events, from_frames, load
from hakg_pyg.data.read import coded, files, room
from hakg_pyg.data.read.formats import delimited, frames, json_lines, parquet
from hakg_pyg.errors import HAKGError

# For each column, the usual cells and the rare ones, which may change what the others mean.
CELLS = {
    "user": ([str(number) for number in range(8)], ["007", "7.0", " 3", "", "NULL", "guest"]),
    "item": ([str(number) for number in range(20)], ["007", "a,b", '["1", "2"]', "1E+12", ""]),
    "date": (["01/02/2024", "03/04/2024", "05/05/2024"], ["13/02/2024", "02/13/2024"]),
    "timestamp": (["1700000000", "1700000500", "1700009000"], ["1700000000.5", " 5", "soon"]),
    "quantity": (["1", "2", "1.200"], ["2,5", "-1", ""]),
    "rating": (["1", "4", "5"], ["4,5", "10", "0"]),
    "order_id": (["o1", "o2", "o3", "o4"], [""]),
    "note": (["plain"], ["two\nlines", 'say "hi"', "\n\n", "C:\\"]),
}
# A line that makes its block irregular, or that shows another way of quoting.
ODD_LINES = ["", "1,2", '1,"the \\"big\\" one"', '1,12" club', '1,"open', "1,2,,,,,,,,,,"]


def use_tiny_batches(monkeypatch, size):
    monkeypatch.setattr(files, "BLOCK_SIZE", 7 * size)
    monkeypatch.setattr(coded, "WAITING_BYTES", 10 * size)
    monkeypatch.setattr(coded, "CHUNK_ROWS", size)
    monkeypatch.setattr(events, "SPAN_ROWS", size)
    for reader in (frames, json_lines, parquet):
        monkeypatch.setattr(reader, "BATCH_ROWS", size)


@pytest.fixture
def tiny(monkeypatch):
    use_tiny_batches(monkeypatch, 2)


def random_frame(rng):
    optional = [name for name in list(CELLS)[2:] if rng.random() < 0.4]
    frame = pd.DataFrame(
        {name: rng.choice(CELLS[name][0], 40) for name in ["user", "item", *optional]}
    )
    for name in frame:
        for _ in range(rng.integers(3)):
            frame.loc[rng.integers(20, 40), name] = rng.choice(CELLS[name][1])
    return frame


def random_source(rng, form, folder):
    """A function that reads a random table."""
    frame = random_frame(rng)
    if form == "frame":
        return partial(from_frames, frame)
    if form == "parts":
        early = frame[:15].astype({"user": int, "item": float})
        parts = {"a.parquet": early.to_parquet(), "b.csv": frame[15:].to_csv(index=False)}
        return partial(load, folder(parts), interactions=list(parts))
    lines = frame.to_csv(index=False).split("\n")
    if form == "odd.csv":
        lines.insert(rng.integers(20, 40), rng.choice([*ODD_LINES, lines[0]]))
        lines.insert(0, "Sales\n\nof this year")
    text = "\n".join(lines)
    write = {
        "odd.csv": lambda: text,
        "csv.gz": lambda: gzip.compress(text.encode()),
        "jsonl": lambda: frame.to_json(orient="records", lines=True),
        "json": lambda: frame.to_json(orient="records"),
        "parquet": frame.to_parquet,
    }
    return partial(load, folder({f"rows.{form}": write[form]()}) / f"rows.{form}")


@pytest.mark.filterwarnings("ignore:.*look alike")
@pytest.mark.parametrize(
    "form", ["odd.csv", "csv.gz", "jsonl", "json", "parquet", "parts", "frame"]
)
def test_the_size_of_a_batch_changes_nothing(form, folder, contents):
    def outcome(read):
        try:
            dataset = read()
        except HAKGError as error:
            return str(error)
        return [repr(contents(dataset)), describe(dataset)]

    outcomes = []
    for seed in range(40 if form == "odd.csv" else 12):
        read = random_source(np.random.default_rng(seed), form, folder)
        outcomes.append(outcome(read))
        with pytest.MonkeyPatch.context() as monkeypatch:
            use_tiny_batches(monkeypatch, [1, 3, 8][seed % 3])
            assert outcome(read) == outcomes[-1], seed
    assert {type(own) for own in outcomes} == {str, list}


def test_the_last_date_shows_that_days_come_first(tiny, read, by_pair):
    dataset = read("user,item,date" + " / u,a,01/02/1970" * 9 + " / u,b,13/01/1970")
    days = {item: time // (86_400 * 10**9) for (_, item), time in by_pair(dataset, "times").items()}
    assert days == {"a": 31, "b": 12}


def test_a_late_id_keeps_its_zeros(tiny, read):
    assert read("user,item" + " / u,7" * 9 + " / u,007 / u,7.0").item_ids == ["7", "007"]


def test_a_late_decimal_comma_makes_points_mark_thousands(tiny, read, by_pair):
    dataset = read("user;item;quantity / u;a;1.234" + " / v;a;1" * 9 + " / u;b;2,5")
    assert by_pair(dataset, "strengths") == {("u", "a"): 1234, ("v", "a"): 9, ("u", "b"): 2.5}


def test_a_late_backslash_holds_for_earlier_rows(tiny, read):
    dataset = read("user,item / u,a\\\\b" + " / u,c" * 9 + ' / u,"the \\"big\\" one"')
    assert dataset.item_ids == ["c", "a\\b", 'the "big" one']


def test_lines_are_counted_through_quoted_breaks_and_dropped_rows(tiny, read):
    rows = 'user,item,note / u,a,"one / two / three" /  / ,a,' + " / u,b,x" * 9
    assert read(rows).notes["rows with no user"] == 1
    with pytest.raises(HAKGError, match="line 16.*rounded"):
        read(f"{rows} / u,1E+12,x / u,c,x")


def test_an_open_quote_is_refused_before_the_file_ends(read, monkeypatch):
    monkeypatch.setattr(delimited, "_LONGEST_CELL", 20)
    with pytest.raises(HAKGError, match="line 2: a quote is never closed"):
        read('user,item / u,"a' + " / u,b" * 9 + '"')


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_a_file_that_will_not_fit_is_refused_by_its_first_rows(name, folder, monkeypatch):
    line = "1,2\n" if name == "rows.csv" else '{"user": 1, "item": 2}\n'
    text = "user,item\n" * (name == "rows.csv") + line * 400_000 + "\0"
    monkeypatch.setattr(room, "SMALL", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 10**7)
    with pytest.raises(memory.TooLargeError, match=f"{name}, with about [34]..,... rows"):
        load(folder({name: text}) / name)


def test_many_distinct_ids_are_refused_where_few_fit(monkeypatch):
    monkeypatch.setattr(room, "SMALL", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 200_000)
    assert from_frames(pd.DataFrame({"user": np.arange(1000) % 9, "item": 1})).num_users == 9
    with pytest.raises(memory.TooLargeError, match="1,000 distinct values"):
        from_frames(pd.DataFrame({"user": np.arange(1000), "item": 1}))


def test_progress_is_shown_only_if_asked_for(read, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    read("user,item / u,a")
    assert capsys.readouterr() == ("", "")
    with progress.showing():
        read("user,item / u,a")
    assert "reading interactions.csv" in capsys.readouterr().err
