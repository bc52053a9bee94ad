"""Where the three data sets of the HAKG paper come from, and how their files are read."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hakg_pyg.data import Dataset, load
from hakg_pyg.data.options import File
from hakg_pyg.datasets.download import fetch

_GITHUB = "https://raw.githubusercontent.com"
_HAKG = f"{_GITHUB}/zealscott/HAKG/8ed299610b360c79ce3289c71bfbdfea840dbe65/data"
_KGAT = (
    f"{_GITHUB}/xiangwang1223/knowledge_graph_attention_network"
    "/c03737be46ac26a0b5431efe149828e982ffbbfb/Data"
)


@dataclass
class Source:
    """The pinned files of a published data set.

    Args:
        name: What the set is called as a command's DATA.
        url: The folder that has its files.
        blobs: Each file's git blob hash.
        hierarchical: The relations that the paper marks as hierarchical.
        reader: Reads the folder of files, with the options of :func:`~hakg_pyg.data.load`.
    """

    name: str
    url: str
    blobs: dict[str, str]
    hierarchical: list[int] | None = None
    reader: Callable[..., Dataset] = load

    def read(self, root: File, **options: Any) -> Dataset:
        """Downloads what ``root/raw`` lacks, and reads it."""
        folder = Path(root).expanduser() / "raw"
        fetch(self.url, self.blobs, folder)
        dataset = self.reader(folder, **options)
        if dataset.hierarchical is not None or self.hierarchical is None:
            return dataset
        marked = set(map(str, self.hierarchical))
        numbers = [number for number, name in enumerate(dataset.relation_ids) if name in marked]
        return replace(dataset, hierarchical=numbers)


def _load_without_leaks(folder: Path, **options: Any) -> Dataset:
    """Takes the test pairs out of the training file, so that the test stays whole."""
    tests = _lists_in(folder / "test.txt")
    lines = [
        " ".join([user, *sorted(items - tests.get(user, set()))])
        for user, items in _lists_in(folder / "train.txt").items()
    ]
    with tempfile.TemporaryDirectory() as work:
        mended = shutil.copytree(folder, Path(work, LAST_FM.name), copy_function=shutil.copyfile)
        (mended / "train.txt").write_text("\n".join(lines))
        return load(mended, **options)


def _lists_in(path: Path) -> dict[str, set[str]]:
    """Each user's items, from a file with a line for each user."""
    lines = filter(None, map(str.split, path.read_text().splitlines()))
    return {user: set(items) for user, *items in lines}


ALIBABA_IFASHION = Source(
    name="alibaba-ifashion",
    url=f"{_HAKG}/alibaba-ifashion",
    blobs={
        "train.txt": "9a774b67bf9a214e35a8c7df2c138934aa318458",
        "test.txt": "8bdca5e4e4e043c114743c30f780a078ad6cba19",
        "kg_final.txt": "24b7482fcc7d1431a8c2a91374bf5784464f63e8",
        "relation_list.txt": "4e1c0630723ae4b4efee18d71410890a7f4df6a3",
    },
    # Relation 0 joins an outfit to its garments, and the others join those to categories.
    hierarchical=list(range(1, 51)),
)
YELP2018 = Source(
    name="yelp2018",
    url=f"{_KGAT}/yelp2018",
    blobs={
        "train.txt": "c834b6e61cbb6a716b039367f3ddd711ca3a2483",
        "test.txt": "c6564bd93b5ecf6836b4fc5cf5508fc367b91b76",
        "kg_final.txt.zip": "9a11bad2806d43f613787f000d8d826f3bc91767",
    },
)
LAST_FM = Source(
    name="last-fm",
    url=f"{_KGAT}/last-fm",
    blobs={
        "train.txt": "905779bf273225caa33049cef2b6cf9b923bd139",
        "test.txt": "ae3e3402405895b0866be03746d547bd701f6888",
        "kg_final.txt": "42d2726e067d743bf73891a7ff8caddb5c1adf84",
    },
    reader=_load_without_leaks,
)
