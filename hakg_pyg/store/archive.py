"""The file of a model or a checkpoint: tensors and plain values, with a format and a checksum."""

from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import torch

from hakg_pyg.errors import HAKGError
from hakg_pyg.files import atomic, remove_partials
from hakg_pyg.fingerprint import fingerprint

FORMAT = 3


class Stored(NamedTuple):
    """What a file holds, and the format that it is in."""

    format: int
    content: dict[str, Any]


def save(path: Path, content: dict[str, Any]) -> None:
    """Write a file in the current format, atomically. The caller holds the folder's lock."""
    stored = {"format": FORMAT, "checksum": fingerprint(content), "content": content}
    remove_partials(path)
    with atomic(path, private=True) as file:  # it holds every user's history
        try:
            torch.save(stored, file)
        except RuntimeError as error:  # torch's own, which hides why a write has failed
            raise error.__context__ or error from None


def load(path: Path) -> Stored:
    """Read a file that this or an earlier release wrote. It runs no code from the file."""
    with path.open("rb") as file:
        try:
            stored = torch.load(file, map_location="cpu", weights_only=True)
            version = int(stored["format"])
            if version == FORMAT:
                is_whole = stored["checksum"] == fingerprint(stored["content"])
            else:  # only the Python that wrote an earlier format can repeat its checksum
                is_whole = ZipFile(file).testzip() is None
        except Exception:  # damaged bytes surface as almost any kind of error
            is_whole = False
    if not is_whole:
        raise HAKGError(f"{path} is damaged, or is not a file that hakg_pyg wrote.")
    require_readable(path, version)
    return Stored(version, stored["content"])


def require_readable(path: Path, version: int) -> None:
    """Refuse a file of a later release."""
    if version > FORMAT:
        raise HAKGError(
            f"{path} has format {version}, and this hakg_pyg reads up to {FORMAT}. "
            "Upgrade hakg_pyg."
        )
