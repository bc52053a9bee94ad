"""What reading costs in memory, so that too large a source is refused and no process is killed.

The figures are bytes at the peak of :func:`~hakg_pyg.data.load`. ``benchmarks/read.py`` prints
the estimate that they give beside the measured peak.
"""

from hakg_pyg.memory import require_memory

CELL = 14  # for each row of each column that is read, until the events are sorted and split
VALUE = 500  # for each distinct value of a column, besides its text
COMPARED_ROW = 80  # for each row, while one column is compared with another
FACT_CELL = 450  # for each cell of a table of items or users
TRIPLE = 130  # for each triple, while they are numbered and sorted
WHOLE_TEXT = 24  # for each byte of a text that is parsed whole
WORKBOOK = 4  # likewise, of a workbook's XML
SMALL = 2**25  # less than this is not worth asking the system about


def require_room(size: float, what: object) -> None:
    """Raises ``TooLargeError`` unless reading ``what`` can have ``size`` more bytes."""
    if size >= SMALL:
        require_memory(int(size), f"reading {what}")
