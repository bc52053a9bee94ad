"""A run's model and its journal, read and written as one."""

import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from hakg_pyg.errors import HAKGError
from hakg_pyg.files import create_like, remove_partials
from hakg_pyg.store import archive, journal, tested
from hakg_pyg.store.journal import Entry

MODEL = "model.pt"
JOURNAL = "journal.sqlite"
CHECKPOINT = "checkpoint.pt"
METRICS = "metrics.json"
WAIT = 10.0  # seconds that one who replaces the model waits for another to finish


class Bookmark(NamedTuple):
    """How much of a run has been read.

    Args:
        folder: The run.
        version: Tells its ``model.pt`` from any that replaces it. ``None`` if there is none.
        folded: The mark of the last entry that ``model.pt`` holds.
        last: The mark of the last entry that was read.
        tested: Once a model is written, the file of its tested mixture, if it has one.
    """

    folder: Path
    version: tuple[int, ...] | None
    folded: str
    last: str
    tested: Path | None = None

    @staticmethod
    def without_model(folder: Path) -> "Bookmark":
        """For a folder that has no model. Any entries were given up with the one that it had."""
        return Bookmark(folder.absolute(), None, "", journal.read(folder / JOURNAL, "")[1])

    def read_on(self) -> tuple[list[Entry], "Bookmark"] | None:
        """The entries that have come since, or ``None`` if the model has been replaced."""
        entries, last = journal.read(self.folder / JOURNAL, self.last)
        # Asked afterwards, since whoever replaces the model then drops entries.
        if _version(self.folder) not in (None, self.version):
            return None
        return entries, self._replace(last=last)

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """Be the journal's only writer. A new journal is as private as the model."""
        create_like(self.folder / JOURNAL, self.folder / MODEL)
        return journal.writing(self.folder / JOURNAL)

    def write_model(self, content: dict[str, Any]) -> "Bookmark":
        """Write a model that holds all that was read. The caller holds the folder's lock."""
        remove_partials(self.folder / CHECKPOINT)
        with tested.replacing(self.folder / MODEL, content["tested"]) as path:
            beside = {"journal": self.last, "tested": path.name if path else None}
            archive.save(self.folder / MODEL, content | beside)
        return self._replace(version=_version(self.folder), folded=self.last, tested=path)

    def replace_model(self, content: dict[str, Any]) -> "Bookmark":
        """:meth:`write_model`, and drop the entries that it holds. Later ones stay."""
        written = self.write_model(content)
        if (self.folder / JOURNAL).exists():
            with self.writing() as entries:
                journal.drop_through(entries, written.folded)
        return written


def find_model(folder: Path) -> Path:
    """The path of a run's ``model.pt``, which must exist."""
    if not (folder / MODEL).is_file():
        advice = " Finish its training with --resume." if (folder / CHECKPOINT).exists() else ""
        raise HAKGError(f"{folder} has no {MODEL}.{advice}")
    return folder / MODEL


def read_run(folder: Path) -> tuple[dict[str, Any], list[Entry], Bookmark]:
    """A model in the current format, whichever release wrote it, and the entries that it lacks."""
    while True:
        version = _version(folder)
        content = _migrated(archive.load(find_model(folder)), folder)
        folded = content.pop("journal", "")
        if isinstance(content["tested"], str):
            content["tested"] = folder.absolute() / Path(content["tested"]).name
        if found := Bookmark(folder.absolute(), version, folded, folded).read_on():
            return content, *found


def _migrated(stored: archive.Stored, folder: Path) -> dict[str, Any]:
    if "progress" in stored.content:
        raise HAKGError(f"{folder / MODEL} is a checkpoint, not a model.")
    if stored.format == archive.FORMAT:
        return stored.content
    from hakg_pyg.store import format1, format2  # which load what serving does not need

    return format2.migrate(
        format1.migrate(stored.content) if stored.format == 1 else stored.content
    )


def _version(folder: Path) -> tuple[int, ...] | None:
    if not (folder / MODEL).is_file():
        return None
    status = (folder / MODEL).stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
