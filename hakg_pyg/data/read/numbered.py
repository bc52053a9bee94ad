"""The KGAT and KGCN layouts, whose files hold numbers and whose items are the first entities."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hakg_pyg.data.options import Options
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.files import read_text
from hakg_pyg.data.read.graph import TRIPLE
from hakg_pyg.data.read.interactions import events_of
from hakg_pyg.data.read.rdf import readable
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.errors import HAKGError

MAX_DIGITS = 18  # what an int64 always holds


@dataclass
class Lines:
    """The numbers of a file. Blank lines are left out."""

    path: Path
    numbers: np.ndarray
    widths: np.ndarray
    line_numbers: np.ndarray

    @classmethod
    def read(cls, path: Path, options: Options) -> "Lines":
        text = read_text(path, options.encoding)
        for mark in ',;"':
            text = text.replace(mark, " ")
        lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
        lines = pc.utf8_trim_whitespace(lines)
        filled = pc.not_equal(lines, "")
        line_numbers = pc.indices_nonzero(filled).to_numpy() + 1
        rows = pc.utf8_split_whitespace(lines.filter(filled))
        words = rows.flatten()

        is_short = pc.less_equal(pc.binary_length(words), MAX_DIGITS)
        bad = pc.index(pc.and_(pc.ascii_is_decimal(words), is_short), False).as_py()
        if bad >= 0:
            line = line_numbers[pc.list_parent_indices(rows)[bad].as_py()]
            raise HAKGError(
                f"{path}, line {line}: {words[bad].as_py()[:60]!r} is not a whole number of up to "
                f"{MAX_DIGITS} digits; this layout has no header and no other ids"
            )
        numbers = words.cast(pa.int64()).to_numpy()
        return cls(path, numbers, pc.list_value_length(rows).to_numpy(), line_numbers)

    def columns(self, names: list[str]) -> np.ndarray:
        """The numbers as ``[columns, lines]``, where each line must have one for each name."""
        problem = f"expected {len(names)} numbers ({', '.join(names)})"
        self.require(self.widths == len(names), problem)
        return self.numbers.reshape(-1, len(names)).T

    def require(self, good: np.ndarray, problem: str) -> None:
        if not good.all():
            raise HAKGError(f"{self.path}, line {self.line_numbers[good.argmin()]}: {problem}")


def add_numbered(records: Records, files: dict[str, Path], options: Options) -> None:
    """Reads the files of either layout, which ``files`` has by what they hold."""
    if "labelled" in files:
        _add_labelled(records, "train", Lines.read(files["labelled"], options))
    for split in ("train", "valid", "test"):
        if split in files:
            _add_lists(records, split, Lines.read(files[split], options))

    names = {
        kind: _read_names(files[kind], kind, options) if kind in files else {}
        for kind in ("item", "entity", "relation")
    }
    records.items.update(names["item"])
    records.entity_names |= names["item"] | names["entity"]
    if "graph" in files:
        records.relation_names |= names["relation"]
        _add_graph(records, Lines.read(files["graph"], options), options)


def _add_lists(records: Records, split: str, lines: Lines) -> None:
    if _has_labels(lines):
        _add_labelled(records, split, lines)
        return
    starts = np.cumsum(lines.widths) - lines.widths
    users = Coded.of(lines.numbers[starts])
    records.users.update(users.values)
    records.rows[split] = events_of(
        users=Coded(users.values, np.repeat(users.codes, lines.widths - 1)),
        items=Coded.of(np.delete(lines.numbers, starts)),
    )


def _has_labels(lines: Lines) -> bool:
    """Rows of ``user item label`` come under the same file names as lists of items.

    They show themselves by naming a user again, or by giving "item 1" to everyone.
    """
    if len(lines.widths) < 2 or lines.widths[0] < 3 or (lines.widths != lines.widths[0]).any():
        return False
    rows = pd.DataFrame(lines.numbers.reshape(len(lines.widths), -1))
    names_a_user_again = rows.drop_duplicates()[0].duplicated().any()
    return names_a_user_again or (rows.shape[1] == 3 and (rows[2] == 1).all())


def _add_labelled(records: Records, split: str, lines: Lines) -> None:
    """Label 0 marks a sampled negative here: an item that the user has not even seen."""
    user_numbers, item_numbers, labels = lines.columns(["user", "item", "label"])
    advice = "read rows with ratings as a table, with --interactions FILE --no-header"
    lines.require(labels <= 1, f"expected a user, an item and the label 0 or 1; {advice}")
    users = Coded.of(user_numbers)
    items = Coded.of(item_numbers)
    records.users.update(users.values)
    records.items.update(items.values)
    records.rows[split] = events_of(users.select(labels == 1), items.select(labels == 1))
    records.notes["rows with label 0"] += int((labels == 0).sum())


def _add_graph(records: Records, lines: Lines, options: Options) -> None:
    triples = Triples(*map(Coded.of, lines.columns(TRIPLE)))
    ends = triples.ends()
    records.require_match(ends, str(lines.path), options)
    records.add_triples(triples, str(lines.path))
    # An entity numbered below an item is an item too, though nobody chose it.
    items = [int(item) for item in records.all_items()]
    plausible = 2 * (len(items) + len(ends))  # a stray huge id sets no such bound
    last_item = max((item for item in items if item < plausible), default=0)
    records.items.update(end for end in ends if int(end) < last_item)


def _read_names(path: Path, kind: str, options: Options) -> dict[str, str]:
    """Names by number, from lines of ``name number``.

    An item's line may add its entity's name, which is the better one.
    """
    lines = pd.Series(read_text(path, options.encoding).split("\n"), dtype="string").str.strip()
    is_header = lines.str.contains("remap_id", case=False)
    has_third = lines[is_header].str.contains(r"remap_id[\s,;]+\w", case=False).any()
    lines = lines[(lines != "") & ~is_header]

    # Names have spaces and digits, so the number's place is the first that gives each line a
    # number of its own: the last word, the last but one, or the first number of the line.
    start = rf"^(?P<name>.*?)[\s,;]+0*(?P<number>[0-9]{{1,{MAX_DIGITS}}})"
    patterns = [
        rf"{start}(?P<better>)$",
        rf"{start}[\s,;]+(?P<better>\S+)$",
        rf"{start}(?:[\s,;]+(?P<better>.*))?$",
    ]
    for pattern in patterns[int(has_third) :] if kind == "item" else patterns[:1]:
        rows = lines.str.extract(pattern).drop_duplicates()
        bad = rows.index[rows["number"].isna() | rows["number"].duplicated()]
        if not len(bad):
            break
    else:
        problem = f"expected a name and then a number of its own, not {lines[bad[0]][:60]!r}"
        raise HAKGError(f"{path}, line {bad[0] + 1}: {problem}")
    names = rows["better"].where(rows["better"].fillna("") != "", rows["name"])
    return dict(zip(rows["number"].tolist(), map(readable, names.tolist()), strict=True))
