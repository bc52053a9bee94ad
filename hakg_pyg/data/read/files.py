"""Finding files, and opening them as text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from hakg_pyg.data.read import room
from hakg_pyg.errors import HAKGError

BLOCK_SIZE = 2**20
_PACKED = (".gz", ".zip")
_ENCODING_FIX = "save it as UTF-8 text, or pass --encoding (such as cp1252 or utf-16)"


class Block(NamedTuple):
    """Whole lines of a file, with every line ending as a line feed."""

    text: str
    share: float  # of the file, that has been read by now

    def ahead(self, rows: int) -> int:
        """About how many rows follow, if there were so many up to here."""
        return int(rows / self.share) - rows


def find_all(folder: Path, pattern: str) -> list[Path]:
    """The files whose names match the regular expression, in any letter case.

    A folder of Parquet parts counts as a Parquet file.
    """

    def matches(path: Path) -> bool:
        if path.is_file():
            return re.fullmatch(pattern, path.name, re.IGNORECASE) is not None
        name = f"{path.name.lower().removesuffix('.parquet')}.parquet"
        return bool(re.fullmatch(pattern, name, re.IGNORECASE) and parquet_parts(path))

    with reading(folder):
        paths = sorted(folder.iterdir())
    return [path for path in paths if not path.name.startswith((".", "~$")) and matches(path)]


def parquet_parts(folder: Path) -> list[Path]:
    """The Parquet files in a folder, and in its partitions such as ``year=2024``."""
    parts = []
    for path in sorted(folder.glob("[!._]*")):  # writers keep their own notes under such names
        if path.is_dir() and "=" in path.name:
            parts += parquet_parts(path)
        elif path.is_file() and path.suffix.lower() in (".parquet", ".pq"):
            parts.append(path)
    return parts


def find(folder: Path, pattern: str) -> Path | None:
    """Like :func:`find_all`, where only one file may match."""
    found = find_all(folder, pattern)
    if len(found) > 1:
        raise HAKGError(
            f"{folder} holds both {found[0].name} and {found[1].name} for the same purpose; "
            "move one away"
        )
    return found[0] if found else None


def ending(path: Path) -> str:
    """The suffix that tells a file's format, in lower case: ``.csv`` for ``sales.CSV.gz``."""
    unpacked = Path(path.stem) if path.suffix.lower() in _PACKED else path
    return unpacked.suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or one_line(error)
        raise HAKGError(f"cannot read {path}: {cause}") from None


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def require_room_for_whole(path: Path, factor: float = room.WHOLE_TEXT) -> None:
    """Refuses a file that is parsed whole, unless so many times its unpacked size are free."""
    with reading(path):
        if path.suffix.lower() == ".gz":  # its trailer has the size only modulo 4 GiB
            with gzip.open(path) as file:
                while file.read(BLOCK_SIZE):
                    room.require_room(factor * file.tell(), f"just the start of {path}")
        elif path.suffix.lower() in (".zip", ".xlsx"):
            with ZipFile(path) as archive:
                room.require_room(factor * sum(own.file_size for own in archive.infolist()), path)
        else:
            room.require_room(factor * path.stat().st_size, path)


def text_blocks(path: Path, encoding: str) -> Iterator[Block]:
    """The text of a file, a block at a time."""
    try:
        with _open_text(path, encoding) as (file, stored):
            size = path.stat().st_size
            while text := _to_line_end(file.read(BLOCK_SIZE), file, path):
                if "\0" in text:
                    line = _line_with("\0", path, encoding)
                    raise HAKGError(f"{path}, line {line}: a NUL character; {_ENCODING_FIX}")
                yield Block(text, stored.tell() / max(size, stored.tell()))
    except UnicodeDecodeError as error:
        line = _line_with("\ufffd", path, encoding)
        problem = f"not {error.encoding} text; {_ENCODING_FIX}"
        raise HAKGError(f"{path}, line {line}: {problem}") from None
    except UnicodeError as error:
        raise HAKGError(f"{path}: {error}; {_ENCODING_FIX}") from None


def read_text(path: Path, encoding: str, factor: float = room.WHOLE_TEXT) -> str:
    """All the text of a file, if there is room to parse it in ``factor`` times its size."""
    require_room_for_whole(path, factor)
    return "".join(block.text for block in text_blocks(path, encoding))


def _to_line_end(text: str, file: IO[str], path: Path) -> str:
    pieces = [text]
    size = 0
    while not pieces[-1].endswith("\n") and (more := file.readline(BLOCK_SIZE)):
        pieces.append(more)
        size += len(more)
        room.require_room(room.WHOLE_TEXT * size, f"a line of {path}")
    return "".join(pieces)


@contextmanager
def _open_text(
    path: Path, encoding: str, errors: str = "strict"
) -> Iterator[tuple[IO[str], IO[bytes]]]:
    """A file's text, and the file as it is stored."""
    with reading(path), ExitStack() as stack:
        stored = stack.enter_context(path.open("rb"))
        file: Any = stored
        if path.suffix.lower() == ".gz":
            file = gzip.open(file)  # noqa: SIM115  # the wrapper closes it
        elif path.suffix.lower() == ".zip":
            file = _only_member(stack.enter_context(ZipFile(file)), path)
        try:
            text = io.TextIOWrapper(file, encoding, errors)
        except LookupError:
            raise HAKGError(f"unknown encoding {encoding!r}") from None
        yield stack.enter_context(text), stored


def _only_member(archive: ZipFile, path: Path) -> IO[bytes]:
    members = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir() and "__MACOSX" not in entry.filename
    ]
    if len(members) != 1:
        raise HAKGError(f"{path} should hold one file and holds {len(members)}; unpack it")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or an unknown compression
        raise HAKGError(f"cannot read {path}: {one_line(error)}") from None


def _line_with(character: str, path: Path, encoding: str) -> int:
    with _open_text(path, encoding, errors="replace") as (file, _stored):
        line = 1
        while text := file.read(BLOCK_SIZE):
            before, found, _ = text.partition(character)
            line += before.count("\n")
            if found:
                return line
    return 1
