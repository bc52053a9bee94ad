"""Events, facts, ids and splits.

The readers are imported on first use, so that ``Dataset`` alone does not load pandas.
"""

from typing import TYPE_CHECKING

from hakg_pyg.data.dataset import TARGET, Dataset
from hakg_pyg.data.events import Events
from hakg_pyg.data.histories import Histories
from hakg_pyg.data.ids import as_id
from hakg_pyg.data.lookup import find_entity, find_relation
from hakg_pyg.data.options import Options
from hakg_pyg.data.summary import describe
from hakg_pyg.data.vocabulary import Vocabulary
from hakg_pyg.lazy import on_first_use

if TYPE_CHECKING:
    from hakg_pyg.data.read.extension import extend, read_interactions
    from hakg_pyg.data.read.hetero import from_hetero_data
    from hakg_pyg.data.read.sources import from_frames, load

__all__ = [
    "TARGET",
    "Dataset",
    "Events",
    "Histories",
    "Options",
    "Vocabulary",
    "as_id",
    "describe",
    "extend",
    "find_entity",
    "find_relation",
    "from_frames",
    "from_hetero_data",
    "load",
    "read_interactions",
]

__getattr__ = on_first_use(
    __name__,
    from_frames="read.sources",
    from_hetero_data="read.hetero",
    load="read.sources",
    extend="read.extension",
    read_interactions="read.extension",
)
