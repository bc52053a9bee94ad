"""The file of the mixture that has not learned the test pairs, which only an evaluation reads.

It is named by its content and written before the ``model.pt`` that names it, so the two change at
one stroke.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hakg_pyg.errors import HAKGError
from hakg_pyg.files import atomic, create_like
from hakg_pyg.fingerprint import fingerprint
from hakg_pyg.store import archive

LOST = Path("tested-lost.pt")  # stands for a file that is gone, and that no copy may bring back
_DIGITS = 16
_NAMES = f"tested-{'[0-9a-f]' * _DIGITS}.pt"


def read(path: Path) -> dict[str, Any]:
    """The mixture's state."""
    if not path.is_file():
        raise HAKGError(
            f"This model has learned its test pairs, and is measured by {path}, which is missing. "
            "Put it back beside model.pt, or load the run again if it has changed. "
            "metrics.json has the figures from its training."
        )
    return archive.load(path).content


@contextmanager
def replacing(model: Path, tested: dict[str, Any] | Path | None) -> Iterator[Path | None]:
    """Give a folder the file that a new model is to name, and then delete all others of its kind.

    Args:
        model: The folder's ``model.pt``, which the caller locks, and writes within the block.
        tested: The mixture's state, or a file in any folder that holds it.
    """
    folder = model.parent
    path = None if tested is None else folder / _name_of(tested)
    is_new = path is not None and not path.exists()
    try:
        if path and tested:
            _write(path, tested, like=model)
        yield path
    except HAKGError:
        if path and is_new:
            path.unlink(missing_ok=True)
        raise
    for other in {*folder.glob(_NAMES), *folder.glob(f".{_NAMES}*.partial")} - {path}:
        other.unlink(missing_ok=True)


def _name_of(tested: dict[str, Any] | Path) -> str:
    return tested.name if isinstance(tested, Path) else f"tested-{fingerprint(tested)[:_DIGITS]}.pt"


def _write(path: Path, tested: dict[str, Any] | Path, like: Path) -> None:
    if isinstance(tested, Path) and (not tested.is_file() or tested.resolve() == path.resolve()):
        return
    if like.exists():
        create_like(path, like)
    if isinstance(tested, Path):
        with tested.open("rb") as source, atomic(path, private=True) as copy:
            shutil.copyfileobj(source, copy)
    else:
        archive.save(path, tested)
