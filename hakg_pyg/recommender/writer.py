"""Moving from one snapshot to the next, in step with a run's folder that others write to too."""

import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from hakg_pyg.errors import HAKGError
from hakg_pyg.files import exclusive
from hakg_pyg.recommender.changes import user_digest
from hakg_pyg.recommender.snapshot import Snapshot
from hakg_pyg.recommender.trained import TrainedModel, read_model, write_model
from hakg_pyg.store import journal
from hakg_pyg.store.journal import Entry
from hakg_pyg.store.run import MODEL, WAIT, Bookmark


class Writer:
    """Makes a recommender's changes, one at a time.

    Attributes:
        snapshot: The model with all changes so far. Any thread may read it at any time.
        bookmark: The model's folder, if it has one, and how much of it the snapshot holds.
        unsaved: The entries that the folder lacks.
        saves_each_change: Whether an entry is saved before it counts.
    """

    def __init__(self, model: TrainedModel) -> None:
        self.snapshot = Snapshot.of(model)
        self.bookmark: Bookmark | None = None
        self.unsaved: list[Entry] = []
        self.saves_each_change = False
        self._writing = threading.Lock()

    def save(self, folder: Path, overwrite: bool) -> None:
        """Give its own folder the unsaved entries, or another one the whole model."""
        with self._writing:
            own = self.bookmark.folder if self.bookmark else folder
            is_own = own.resolve() == folder.resolve()
            if self.bookmark and is_own and overwrite and (folder / MODEL).exists():
                has_items = any("describe" in entry for entry in self.unsaved)
                self._store(rewrite=any("erase" in entry for entry in self.unsaved))
                if has_items:
                    with suppress(HAKGError):  # they are safe, and this only spares encoding them
                        self._store(rewrite=True, wait=0)
                return
            model, bookmark = write_model(folder, self.snapshot.model, overwrite)
            if is_own:
                self.snapshot = Snapshot.of(model)
                self.bookmark = bookmark
                self.unsaved = []

    def refresh(self) -> bool:
        """Take up what others have saved, and say whether they had."""
        with self._writing:
            return self._catch_up()

    def change(self, make: Callable[[Snapshot], Entry], rewrite: bool = False) -> Entry:
        """Swap in the snapshot that holds a further entry, and return that entry."""
        with self._writing:
            if self.saves_each_change:
                return self._store(make, rewrite)[0]
            entry = make(self.snapshot)
            self.snapshot = self.snapshot.with_entries([entry])
            if self.bookmark is not None:
                self.unsaved.append(entry)
            return entry

    def _store(
        self,
        make: Callable[[Snapshot], Entry] | None = None,
        rewrite: bool = False,
        wait: float = WAIT,
    ) -> list[Entry]:
        """Save the unsaved entries and any further one, and return them. A failure changes nothing.

        Args:
            make: Gives the further entry, from the model with all that others have saved.
            rewrite: Whether they go into ``model.pt`` and the journal is emptied, as erasure needs.
            wait: How long to wait for another process that is replacing ``model.pt``.
        """
        assert self.bookmark is not None
        lock = exclusive(self.bookmark.folder, wait) if rewrite else nullcontext()
        with lock, self.bookmark.writing() as stored:
            self._catch_up()
            further = [make(self.snapshot)] if make else []
            after = self.snapshot.with_entries(further)
            bookmark = self.bookmark
            if rewrite:
                after.model.require_no_checkpoint(bookmark.folder)
                bookmark = bookmark.write_model(after.model.state())
                after = replace(after, model=replace(after.model, tested=bookmark.tested))
            else:
                last = journal.append(stored, self.unsaved + further, bookmark.last)
                bookmark = bookmark._replace(last=last)
            journal.drop_through(stored, bookmark.folded)
        self.snapshot = after
        self.bookmark = bookmark
        self.unsaved = []
        return further

    def _catch_up(self) -> bool:
        if self.bookmark is None:
            return False
        unsaved = self.unsaved
        if found := self.bookmark.read_on():
            entries, bookmark = found
            if not entries:
                return False
            snapshot = self.snapshot.with_entries(entries)
        else:
            model, bookmark = read_model(self.bookmark.folder)
            snapshot = Snapshot.of(model)
            unsaved = _without_erased(unsaved, self.snapshot.model, model)
        self.snapshot = snapshot.with_entries(unsaved)
        self.bookmark = bookmark
        self.unsaved = unsaved
        return True


def _without_erased(entries: list[Entry], old: TrainedModel, new: TrainedModel) -> list[Entry]:
    """Entries made on the old model, less the rows of users whom someone has erased since."""
    erased = {digest for digest, _ in new.changes.erased.items() - old.changes.erased.items()}

    def of_others(rows: list[tuple]) -> Entry:
        return {"rows": [row for row in rows if user_digest(row[0]) not in erased]}

    return [of_others(entry["rows"]) if "rows" in entry else entry for entry in entries]
