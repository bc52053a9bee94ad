"""A user's own ``HeteroData`` as a ``Dataset``."""

import warnings
from typing import Any

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from hakg_pyg.data.dataset import Dataset
from hakg_pyg.data.options import Options
from hakg_pyg.data.read.all_tables import read_frames
from hakg_pyg.data.read.build import build
from hakg_pyg.data.read.coded import Coded
from hakg_pyg.data.read.records import Records, Triples
from hakg_pyg.data.read.sources import lasting_options
from hakg_pyg.errors import HAKGError
from hakg_pyg.transforms.knowledge import count_nodes, knowledge_types, read_edges, read_labels


def from_hetero_data(data: HeteroData, target: EdgeType, **options: Any) -> Dataset:
    """Like :func:`load`, for a graph.

    A user's or an item's id is its number, and another node's is ``type:number``. The target's
    ``time`` and its ``rating`` or ``edge_label`` are read as those columns of a table are. The
    pairs of its ``edge_label_index`` that are not in its ``edge_index`` are the test pairs.

    Other edge types are facts, named as they are, with ``:number`` for an ``edge_type``. Further
    edges between users and items are left out, since they can give held-out pairs away. The items'
    ``x`` is read as a column of vectors. A warning names what is not read.

    Args:
        data: The graph.
        target: The edge type from users to items.
        **options: The fields of :class:`Options`.
    """
    settings = Options.of(**options)
    target = tuple(target)
    records = Records(rules={"options": lasting_options(settings)})
    try:
        kinds = knowledge_types(data, target)
        read_frames(records, _interactions(data, target), settings)
        records.users.update(_ids(data, target[0]))
        records.items.update(_ids(data, target[2]))
        _add_vectors(records, data, target[2])
        unread = [str(kind) for kind in kinds if not _add_facts(records, data, target, kind)]
    except ValueError as error:
        raise HAKGError(str(error)) from None
    featured = [name for name in data.node_types if "x" in data[name] and name != target[2]]
    unread += [f"data['{name}'].x" for name in featured]
    if unread:
        warnings.warn(f"Only HAKGNet itself reads these: {', '.join(unread)}.", stacklevel=2)
    return build(records, settings)


def _interactions(data: HeteroData, target: EdgeType) -> dict[str, pd.DataFrame]:
    store = data[target]
    pairs = read_edges(data, target)
    columns = {name: store[name] for name in ("time", "rating") if name in store}
    labels = _feedback(store.get("edge_label"))
    if "edge_label_index" not in store:
        return {"interactions": _frame(pairs, labels | columns)}
    labelled = store.edge_label_index
    strides = pairs.new_tensor([[count_nodes(data, target[2])], [1]])
    is_new = ~torch.isin((labelled * strides).sum(0), (pairs * strides).sum(0))
    test = _frame(labelled, labels)[is_new.cpu().numpy()]
    has_likes = len(test) > 0 and ("label" not in test or test["label"].any())
    return {"interactions": _frame(pairs, columns)} | ({"test": test} if has_likes else {})


def _feedback(labels: Tensor | None) -> dict[str, Tensor]:
    if labels is None:
        return {}
    return {"label": labels.long()} if ((labels == 0) | (labels == 1)).all() else {"rating": labels}


def _frame(pairs: Tensor, columns: dict[str, Tensor]) -> pd.DataFrame:
    columns = {"user": pairs[0], "item": pairs[1]} | columns
    for name, column in columns.items():
        if column.numel() != pairs.size(1):
            raise ValueError(f"The target needs one {name} for each of its {pairs.size(1)} edges")
    return pd.DataFrame({name: own.flatten().numpy(force=True) for name, own in columns.items()})


def _ids(data: HeteroData, name: str, prefix: str = "") -> list[str]:
    return [f"{prefix}{number}" for number in range(count_nodes(data, name))]


def _add_vectors(records: Records, data: HeteroData, name: str) -> None:
    if "x" not in data[name]:
        return
    x = data[name].x.to_dense().float()
    if x.dim() != 2 or len(x) != count_nodes(data, name) or not x.isfinite().all():
        raise ValueError(f"data['{name}'].x must be a matrix of finite numbers, a row for each")
    records.vectors["x"] = dict(zip(_ids(data, name), x.numpy(force=True), strict=True))


def _add_facts(records: Records, data: HeteroData, target: EdgeType, kind: EdgeType) -> bool:
    """Reads an edge type, unless it joins users to items or to each other."""
    user_type, _, item_type = target
    head_type, name, tail_type = kind
    is_about_users = user_type != item_type and user_type in (head_type, tail_type)
    if is_about_users and {head_type, tail_type} <= {user_type, item_type}:
        return False
    edges = read_edges(data, kind)
    labels, codes = read_labels(data, kind, edges).unique(return_inverse=True)
    is_typed = "edge_type" in data[kind]
    names = [f"{name}:{label}" if is_typed else name for label in labels.tolist()]
    head, tail = (
        Coded(_ids(data, own, "" if own in target[::2] else f"{own}:"), row.cpu().numpy())
        for own, row in zip((head_type, tail_type), edges, strict=True)
    )
    if is_about_users and tail_type == user_type:
        head, tail = tail, head
    facts = records.user_facts if is_about_users else records.triples
    facts.append(Triples(head, Coded(names, codes.cpu().numpy()), tail))
    return True
