"""The three data sets of the HAKG paper, as PyG data sets."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from torch_geometric.data import HeteroData, InMemoryDataset

from hakg_pyg.data import TARGET, Dataset
from hakg_pyg.data.options import File
from hakg_pyg.datasets.download import fetch
from hakg_pyg.datasets.sources import ALIBABA_IFASHION, LAST_FM, YELP2018, Source


class PublishedDataset(InMemoryDataset):
    """One ``HeteroData`` of users, items and entities, downloaded from a pinned source.

    As in PyG's ``AmazonBook``, ``("user", "interacts", "item")`` has the published training pairs
    as ``edge_index`` and the test pairs as ``edge_label_index``, and
    ``("item", "rev_interacts", "user")`` is its reverse. The ``"fact"`` edge types hold the
    triples, with the relation as ``edge_type``.

    Args:
        root: The folder for this data set. Its files, in ``root/raw``, can be put there by hand.
        transform: Applied to the graph on every access.
        pre_transform: Applied to the graph before it is saved.
        force_reload: Whether to process the files again.
    """

    source: ClassVar[Source]

    def __init__(
        self,
        root: File,
        transform: Callable | None = None,
        pre_transform: Callable | None = None,
        force_reload: bool = False,
    ) -> None:
        super().__init__(str(root), transform, pre_transform, force_reload=force_reload)
        self.load(self.processed_paths[0], data_cls=HeteroData)

    def to_dataset(self, **options: Any) -> Dataset:
        """The same files with ids, names and a validation split, as the trainer takes them."""
        return self.source.read(self.root, **options)

    @property
    def raw_file_names(self) -> list[str]:
        return list(self.source.blobs)

    @property
    def processed_file_names(self) -> str:
        return "data.pt"

    def download(self) -> None:
        fetch(self.source.url, self.source.blobs, Path(self.raw_dir))

    def process(self) -> None:
        dataset = self.to_dataset(valid_share=0)
        data = dataset.to_hetero_data()
        data[TARGET].edge_label_index = dataset.test
        data["item", "rev_interacts", "user"].edge_index = dataset.train.flip(0)
        if self.pre_transform is not None:
            data = self.pre_transform(data)
        # PyG takes any file of the final name for a finished one.
        part = Path(self.processed_paths[0] + ".part")
        self.save([data], str(part))
        part.replace(self.processed_paths[0])


class AlibabaIFashion(PublishedDataset):
    """Clicks on outfits: 114,737 users, 30,040 items and 279,155 triples.

    The arguments are those of :class:`PublishedDataset`.
    """

    source = ALIBABA_IFASHION


class Yelp2018(PublishedDataset):
    """Local businesses: 45,919 users, 45,538 items and 1,853,704 triples.

    The arguments are those of :class:`PublishedDataset`.
    """

    source = YELP2018


class LastFM(PublishedDataset):
    """Music tracks: 23,566 users, 48,123 items and 464,567 triples.

    The published training file holds many of the test pairs. They are taken out of training, as
    in the rerun of arXiv 2503.07823, so that the test stays whole.

    The arguments are those of :class:`PublishedDataset`.
    """

    source = LAST_FM

    @property
    def processed_file_names(self) -> str:
        return "without_leaks.pt"
