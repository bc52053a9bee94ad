"""The vectors that have the largest inner products with a query, without reading them all."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from hakg_pyg import ops, progress

if TYPE_CHECKING:
    import faiss

LARGE_CATALOGUE = 100_000  # from about here on, finding candidates costs less than it saves
SURPLUS = 4  # to hold nearly all of the best k items, a search asks for this many times k
# On macOS and Windows, the OpenMP in faiss's wheels aborts a process that has torch's.
_HAS_FAISS = sys.platform == "linux"
_SAMPLE = 40  # vectors for each cell, from which the cells are found
_ROUNDS = 6  # of k-means
_ROWS_AT_A_TIME = 2**14
_PROBES = 48  # the cells that a search for up to `_FEW` vectors reads
_FEW = 256
_STEP = 1.5  # counts are rounded up to a power of this
_LANES = 16  # faiss reads vectors whose width is no multiple of this one number at a time


def is_large(num_items: int) -> bool:
    """Whether the lists of such a catalogue come from candidates."""
    return num_items >= LARGE_CATALOGUE


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """An inverted file: k-means puts the vectors in cells, and a search reads the best cells.

    Args:
        tables: The vectors, which are these matrices side by side.
        cells: The inverted file, with a byte for each number.
        loose: The rows that it lacks, or holds as they once were. A search reads them all.
    """

    tables: Sequence[Tensor]
    cells: "faiss.IndexIVF | None"
    loose: Tensor

    @staticmethod
    def of(tables: Sequence[Tensor], scales: Sequence[float]) -> "VectorIndex":
        """Index some vectors. The result depends on nothing but them.

        Args:
            tables: See the class.
            scales: How much a difference in each table matters to a usual query.
        """
        if not _HAS_FAISS:
            return VectorIndex(tables, None, torch.arange(len(tables[0])))
        return VectorIndex(tables, _inverted_file(tables, scales), torch.arange(0))

    def with_rows(self, tables: Sequence[Tensor], rows: Tensor) -> "VectorIndex":
        """The index of tables that differ from its own only in some rows, which may be new."""
        return replace(self, tables=tables, loose=torch.cat([self.loose, rows]).unique())

    def search(self, queries: Tensor, counts: Tensor) -> Tensor:
        """About the best ``counts`` rows for each query, and then -1 up to the largest count."""
        width = int(counts.max())
        rows = torch.full((len(queries), width), -1)
        # Rounding keeps the searches few, and each query's result independent of the others.
        rounded = (_STEP ** (counts.log() / math.log(_STEP)).ceil()).ceil().long()
        for count in rounded.unique().tolist():
            chosen = rounded == count
            own = slice(min(count, width))
            rows[chosen, own] = self._best(queries[chosen], count)[:, own]
        return rows.masked_fill_(torch.arange(width) >= counts[:, None], -1)

    def _best(self, queries: Tensor, count: int) -> Tensor:
        values = torch.full((len(queries), count), -torch.inf)
        rows = torch.full((len(queries), count), -1)
        if self.cells is not None:
            import faiss

            probes = math.ceil(_PROBES * max(count / _FEW, 1) ** 0.5)
            options = faiss.SearchParametersIVF()
            options.nprobe = probes
            found = self.cells.search(_padded(queries).numpy(), count, params=options)
            values, rows = map(torch.from_numpy, found)
        for loose in self.loose.split(_ROWS_AT_A_TIME) if len(self.loose) else ():
            products = ops.product(queries, _side_by_side(self.tables, loose))
            values, places = torch.cat([values, products], 1).topk(count)
            rows = torch.cat([rows, loose.expand(len(queries), -1)], 1).gather(1, places)
        return rows


def _side_by_side(tables: Sequence[Tensor], rows: Tensor) -> Tensor:
    return torch.cat([table.index_select(0, rows) for table in tables], 1)


def _padded(vectors: Tensor) -> Tensor:
    return torch.nn.functional.pad(vectors, (0, -vectors.size(1) % _LANES))


def _inverted_file(tables: Sequence[Tensor], scales: Sequence[float]) -> "faiss.IndexIVF":
    import faiss  # which only a large catalogue needs
    from faiss.contrib.ivf_tools import add_preassigned

    count = len(tables[0])
    widths = torch.tensor([table.size(1) for table in tables])
    by_column = torch.tensor(scales).repeat_interleave(widths)
    width, num_cells = len(by_column), math.isqrt(count)

    order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    sample = _side_by_side(tables, order[: _SAMPLE * num_cells])
    means = faiss.Kmeans(width, num_cells, niter=_ROUNDS, min_points_per_centroid=1)
    means.train((sample * by_column).numpy())
    centres = torch.from_numpy(means.centroids)

    # A vector goes to the nearest centre, but a query to those that it scores highest.
    unscaled = _padded(centres / by_column)
    by_product = faiss.IndexFlatIP(unscaled.size(1))
    by_product.add(unscaled.numpy())
    code = faiss.ScalarQuantizer.QT_8bit
    cells = faiss.IndexIVFScalarQuantizer(
        by_product, by_product.d, num_cells, code, faiss.METRIC_INNER_PRODUCT, False
    )
    extremes = torch.cat([torch.stack([own.amin(0), own.amax(0)]) for own in tables], 1)
    cells.train(_padded(extremes).numpy())  # which are all that the bytes are scaled by
    for rows in progress.bar("indexing", torch.arange(count).split(_ROWS_AT_A_TIME)):
        vectors = _side_by_side(tables, rows)
        nearness = ops.product(vectors * by_column, centres, -centres.square().sum(1) / 2)
        add_preassigned(cells, _padded(vectors).numpy(), nearness.numpy().argmax(1))
    return cells
