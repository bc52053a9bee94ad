"""One reader for each format of table."""

from pathlib import Path

from hakg_pyg.data.read.files import ending, text_blocks
from hakg_pyg.data.read.formats.delimited import open_delimited
from hakg_pyg.data.read.formats.frames import open_frame
from hakg_pyg.data.read.formats.json_lines import open_json
from hakg_pyg.data.read.formats.parquet import open_parquet
from hakg_pyg.data.read.formats.purpose import Purpose
from hakg_pyg.data.read.formats.workbook import open_workbook
from hakg_pyg.data.read.table import Table
from hakg_pyg.errors import HAKGError

__all__ = ["Purpose", "open_frame", "open_table"]

_START_SIZE = 2**20


def open_table(path: Path, purpose: Purpose) -> Table:
    """Reads the header of a file in any format, or of a folder of Parquet parts."""
    if path.is_dir():
        return open_parquet(path, purpose)
    suffix = ending(path)
    if suffix in (".parquet", ".pq"):
        return open_parquet(path, purpose)
    if suffix == ".xlsx":
        return open_workbook(path, purpose)
    if suffix in (".xls", ".ods", ".numbers"):
        raise HAKGError(f"{path} is a spreadsheet in a format that is not read; save it as .xlsx")
    start = _start_of(path, purpose.options.encoding)
    if not start.strip():
        raise HAKGError(f"{path} is empty")
    opening = start.lstrip()
    if suffix in (".json", ".jsonl", ".ndjson") or opening.startswith(('{"', '{ "')):
        return open_json(path, purpose, is_array=opening.startswith("["))
    return open_delimited(path, purpose, start)


def _start_of(path: Path, encoding: str) -> str:
    """Enough whole lines to find a header among."""
    start = ""
    for block in text_blocks(path, encoding):
        start += block.text
        if len(start) >= _START_SIZE:
            break
    return start
