import gzip
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from hakg_pyg import memory
from hakg_pyg.data import from_frames, load
from hakg_pyg.data.read import files, room
from hakg_pyg.errors import HAKGError

CLEAN = "user,item\n1,007\n1,7\nNA,null\nNA,1\n"
PAIRS = {("1", "007"), ("1", "7"), ("NA", "null"), ("NA", "1")}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        *(CLEAN.replace(",", mark) for mark in ["\t", ";", "|", " ", "  ", " , ", "::"]),
        *(CLEAN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "\n,\n", ",\n"]),
        "\ufeff" + CLEAN,
        "Every user and item, 2024\n\n" + CLEAN,
        "sep=,\n" + CLEAN,
        CLEAN + CLEAN,
        CLEAN + "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n1,7", "\n   \n1,7"),
        CLEAN.replace(",007", ', "007" '),
        CLEAN.replace("item", "item,note").replace("007", '007,"two\nlines, ""quoted"""'),
        CLEAN.replace("user,item", '"Customer ID","PRODUCT_ID"').replace("007", '"007"'),
    ],
)
def test_ways_of_saving_a_table(folder, pairs, text):
    assert pairs(load(folder({"Interactions.CSV": text}))) == PAIRS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nuser,item\n1,2\n\n3,1E+12\n", "line 6.*rounded"),
        ('user,item,note\n1,2,"a\nb"\n4,1E+12,c\n', "line 4.*rounded"),
        ("Title\nuser,item\n1,2\n1,2,3\n", "line 4: more than 2 cells"),
        ("Title\nuser,item\n1,2\n1,2,3,4\n", "line 4: more than 2 cells"),
        ('Title\nuser,item\n1,2\n1,"2\n3,4\n', "line 4: a quote is never closed"),
        ('user,item\n1,"2\n3,4"\n', "line 2.*several lines"),
        ("user,item\n1,9.78031E+12\n", "line 2.*spreadsheet"),
        ("who;what\n1;2\n", "no 'user' column among 'who', 'what'.*--user-column"),
        ("1,2\n3,4\n", "--no-header"),
        ("user,product_id,movie_id\n1,2,3\n", "could each be the item"),
        ("user,item\n1,é\n".encode("cp1252"), "line 2: not utf-8.*--encoding"),
        ("user,item\n1,2\n".encode("utf-16-le"), "NUL.*--encoding"),
        (f"```csv\n{CLEAN}```\n", "line 7.*Markdown fence"),
        ('{"user": 1, "item": 2}\n\n{"user": 1, "item": 1E+12}\n', "line 3.*rounded"),
        ('{"user": 1, "item": 2}\n{"user": 1, "it\n', "line 2: not JSON"),
        ('{"user": 1, "item": 2}\n7\n', "line 2: expected a JSON object"),
        ("", "is empty"),
        ("user,item\n", "no interactions"),
    ],
)
def test_what_cannot_be_read_is_named_in_one_line(folder, content, message):
    with pytest.raises(HAKGError, match=message) as caught:
        load(folder(interactions_csv=content))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace("user,item", "who,what"), {"user_column": "Who", "item_column": "what"}),
        (CLEAN.removeprefix("user,item\n"), {"header": False}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_options_settle_what_is_refused(folder, pairs, content, options):
    assert pairs(load(folder(sales_txt=content) / "sales.txt", **options)) == PAIRS


def test_parquet_keeps_long_ids_and_lists(tmp_path, pairs, facts):
    big = 2**60 + 1
    pd.DataFrame({"user": ["007"], "item": [big]}).to_parquet(tmp_path / "interactions.parquet")
    items = pd.DataFrame(
        {"item": [big, 5], "tags": [["a", "b"], []], "maker": pd.array([big, None], dtype="Int64")}
    )
    items.to_parquet(tmp_path / "items.parquet")
    dataset = load(tmp_path, fact_columns=["tags", "maker"])
    assert pairs(dataset) == {("007", str(big))}
    assert {tail for _, _, tail in facts(dataset)} == {"tags:a", "tags:b", f"maker:{big}"}


def test_frames_with_floats_categories_and_an_index(pairs):
    frame = pd.DataFrame({"user": pd.Categorical(["a", "b"]), "item": [7.0, 8.0]}).set_index("user")
    before = frame.copy()
    assert pairs(from_frames(frame)) == {("a", "7"), ("b", "8")}
    assert frame.equals(before)
    with pytest.raises(HAKGError, match="interactions table, row 2.*rounded"):
        from_frames(pd.DataFrame({"user": [1, 2], "item": [7, 1e20]}))


def test_damaged_parquet(folder):
    with pytest.raises(HAKGError, match="Parquet"):
        load(folder(interactions_parquet=CLEAN))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def zipped(text):
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.csv", text)
    return saved.getvalue()


ROWS = [line.split(",") for line in CLEAN.split()]
OBJECTS = [{"item": item, "user": user} for user, item in ROWS[1:]]
JSON_LINES = "\n".join(map(json.dumps, OBJECTS))
SAVED = {
    "csv.gz": gzip.compress(CLEAN.encode()),
    "csv.zip": zipped(CLEAN),
    "dat": CLEAN.replace(",", "::"),
    "jsonl": JSON_LINES,
    "json.gz": gzip.compress(JSON_LINES.encode()),
    "json": json.dumps(OBJECTS, indent=2),
    "parquet": pd.DataFrame(OBJECTS).astype("category").to_parquet(),
    "xlsx": workbook(notes=[["Exported today"]], sales=[["Sales"], [], *ROWS]),
}


@pytest.mark.parametrize("ending", SAVED)
def test_every_format(folder, pairs, ending):
    assert pairs(load(folder({f"interactions.{ending}": SAVED[ending]}))) == PAIRS


@pytest.mark.parametrize("ending", ["csv.gz", "csv.zip", "parquet", "xlsx"])
def test_a_file_that_was_cut_short_is_refused(folder, ending):
    with pytest.raises(HAKGError, match="cannot read"):
        load(folder({f"interactions.{ending}": SAVED[ending][:-20]}))


@pytest.mark.parametrize("ending", ["csv.gz", "csv.zip", "json.gz", "parquet", "xlsx"])
def test_memory_is_checked_for_what_a_file_unpacks_to(folder, monkeypatch, ending):
    rows = [["user", "item"], *[["u" * 100, "a"]] * 2000]
    text = "\n".join(map(",".join, rows))
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    pack = {
        "csv.gz": lambda: gzip.compress(text.encode()),
        "csv.zip": lambda: zipped(text),
        "json.gz": lambda: gzip.compress(frame.to_json(orient="records").encode()),
        "parquet": frame.to_parquet,
        "xlsx": lambda: workbook(sales=rows),
    }
    content = pack[ending]()
    monkeypatch.setattr(room, "SMALL", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: len(content) + 10_000)
    with pytest.raises(memory.TooLargeError, match=f"interactions.{ending}"):
        load(folder({f"interactions.{ending}": content}))


def test_a_workbook_has_numbers_dates_and_other_sheets(folder, by_pair):
    rows = [["user", "item", "date"], [1, 2.0, datetime(1970, 1, 2)]]
    dataset = load(folder(interactions_xlsx=workbook(sales=rows, returns=rows)))
    assert by_pair(dataset, "times") == {("1", "2"): 86400 * 10**9}
    assert "not read: the sheets 'returns' of interactions.xlsx" in dataset.remarks
    with pytest.raises(HAKGError, match="row 3.*rounded"):
        load(folder(interactions_xlsx=workbook(sales=[*rows, [10**17, 2, rows[1][2]]])))


def test_json_lines_under_any_name(folder, pairs):
    text = f'{{"rating": 5, "asin": "A1", "user_id": "ann"}}\n{{"asin": 7, "user_id": {10**30}}}\n'
    assert pairs(load(folder(interactions_csv=text))) == {("ann", "A1"), (str(10**30), "7")}


def test_movielens_lines_without_a_header(folder, by_pair):
    dataset = load(folder(ratings_dat="1::10::5::978300760\n"), header=False)
    assert by_pair(dataset, "times") == {("1", "10"): 978300760}
    assert by_pair(dataset, "strengths") == {("1", "10"): 5}


def test_a_long_third_column_without_a_header_is_the_time(folder, by_pair):
    dataset = load(folder(interactions_csv="1,10,978300760\n"), header=False)
    assert by_pair(dataset, "times") == {("1", "10"): 978300760}


@pytest.mark.parametrize(("mark", "last"), [("\t", '12" club'), ("\t", '12"'), (",", '12" club')])
def test_stray_quotes_swallow_no_rows(folder, pairs, mark, last):
    text = f'user,item,artist\nann,a,"odd\nbob,b,x\ncy,c,{last}\n'.replace(",", mark)
    assert pairs(load(folder(interactions_csv=text))) == {("ann", "a"), ("bob", "b"), ("cy", "c")}


def test_stray_quotes_give_no_item_the_facts_of_another(folder, facts):
    items = 'item\ttitle\tgenre\na\t"odd\tpop\nb\tx\tpop\nc\t12" club\tjazz\n'
    dataset = load(folder(interactions_csv="user,item\nu,a\n", items_tsv=items))
    assert dataset.entity_names[:3] == ['"odd', "x", '12" club']
    assert {(item, tail) for item, _, tail in facts(dataset)} == {
        ("a", "genre:pop"),
        ("b", "genre:pop"),
        ("c", "genre:jazz"),
    }


def test_quotes_escaped_by_backslashes(folder):
    items = '"ISBN";"Title"\n"01X";"The \\"Big\\" One"\n'
    dataset = load(folder(interactions_csv="user,item\nu,01X\n", items_csv=items))
    assert dataset.entity_names == ['The "Big" One']


@pytest.mark.parametrize("last", ["9,9\n", '9,"9"\n', "9,9,\n"])
def test_blocks_join_up(folder, pairs, monkeypatch, last):
    monkeypatch.setattr(files, "BLOCK_SIZE", 16)
    text = CLEAN + "".join(f"{number},x\n" for number in range(20)) + last
    assert len(pairs(load(folder(interactions_csv=text)))) == 25
    with pytest.raises(HAKGError, match="line 27.*rounded"):
        load(folder(interactions_csv=text + "5,1E+12\n"))


@pytest.mark.parametrize("ending", ["csv.gz", "jsonl", "parquet"])
def test_a_name_is_no_pattern(folder, pairs, ending):
    path = folder({f"a[1]*.{ending}": SAVED[ending], f"a1.{ending}": "other"})
    assert pairs(load(path / f"a[1]*.{ending}")) == PAIRS


def test_columns_without_a_header_go_by_their_numbers(folder, by_pair):
    path = folder(interactions_csv='7,"Half-Life",purchase,1.0,0\n7,"Half-Life",play,2.5,0\n')
    dataset = load(path, header=False, event_column="3", strength_column="4")
    assert by_pair(dataset, "strengths") == {("7", "Half-Life"): 4 * 3.5} and not dataset.times


def test_a_frames_columns_can_be_numbers(pairs):
    assert pairs(from_frames(pd.DataFrame([["a", "u"]]), user_column=1, item_column=0)) == {
        ("u", "a")
    }
