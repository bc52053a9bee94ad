"""What a command's DATA argument stands for."""

from pathlib import Path
from typing import Any

from hakg_pyg.data import Dataset, load
from hakg_pyg.data.options import File
from hakg_pyg.datasets.shop import demo
from hakg_pyg.datasets.sources import ALIBABA_IFASHION, LAST_FM, YELP2018
from hakg_pyg.errors import HAKGError

_PUBLISHED = {source.name: source for source in (ALIBABA_IFASHION, YELP2018, LAST_FM)}


def resolve(source: File, *, root: File = "data", **options: Any) -> Dataset:
    """Loads a path or, if there is no such path, a built-in set.

    Args:
        source: A file, a folder, or the name of a built-in set in any letter case.
        root: Built-in sets are downloaded to ``root/NAME/raw``.
        **options: Those of :func:`~hakg_pyg.data.load`.
    """
    if Path(source).expanduser().exists():
        return load(source, **options)
    name = str(source).lower()
    if name == "demo":
        return demo(**options)
    if name in _PUBLISHED:
        return _PUBLISHED[name].read(Path(root) / name, **options)
    raise HAKGError(
        f"{source}: no such file or folder, nor a built-in set ({', '.join(_PUBLISHED)}, demo)"
    )
