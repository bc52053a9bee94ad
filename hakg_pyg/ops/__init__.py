"""The operations that carry the model's cost, each with a torch form and a CPU kernel."""

from hakg_pyg.ops import threads  # noqa: F401  (it keeps forked processes from hanging)
from hakg_pyg.ops.checks import check_index
from hakg_pyg.ops.cones import cone_violations
from hakg_pyg.ops.cores import share_cores
from hakg_pyg.ops.curves import add_curves_, bend
from hakg_pyg.ops.dense import product, product_at, top_k
from hakg_pyg.ops.dispatch import portable
from hakg_pyg.ops.fading import Readout, faded_sums
from hakg_pyg.ops.gate import gate
from hakg_pyg.ops.graph import CSR, Graph
from hakg_pyg.ops.history import History
from hakg_pyg.ops.masks import random_keep, random_mask, unpack
from hakg_pyg.ops.normalization import SMALLEST_NORM, normalize
from hakg_pyg.ops.pair_scores import (
    all_attended_products,
    all_translation_distances,
    translation_distance,
)
from hakg_pyg.ops.processes import count_processes, dividing, from_all, map_parts
from hakg_pyg.ops.products import aggregate, edge_dot
from hakg_pyg.ops.relation import relation_messages, relation_sum
from hakg_pyg.ops.softmax import negative_logsumexp
from hakg_pyg.ops.sparse_rows import (
    SparseRows,
    dense_product,
    entries_of,
    replacing,
    sparse_product,
    sparse_sum,
)
from hakg_pyg.ops.tap import tap

__all__ = [
    "CSR",
    "SMALLEST_NORM",
    "Graph",
    "History",
    "Readout",
    "SparseRows",
    "add_curves_",
    "aggregate",
    "all_attended_products",
    "all_translation_distances",
    "bend",
    "check_index",
    "cone_violations",
    "count_processes",
    "dense_product",
    "dividing",
    "edge_dot",
    "entries_of",
    "faded_sums",
    "from_all",
    "gate",
    "map_parts",
    "negative_logsumexp",
    "normalize",
    "portable",
    "product",
    "product_at",
    "random_keep",
    "random_mask",
    "relation_messages",
    "relation_sum",
    "replacing",
    "share_cores",
    "sparse_product",
    "sparse_sum",
    "tap",
    "top_k",
    "translation_distance",
    "unpack",
]
