"""Everything that can score items for a history, and their mixture.

``methods`` names the ways to fit them. It is not imported here, since serving fits nothing.
"""

from hakg_pyg.data.histories import NEW_USER, Histories
from hakg_pyg.scorers.base import PARTS, Explanation, Scorer
from hakg_pyg.scorers.factors import Factors
from hakg_pyg.scorers.facts import SharedFacts
from hakg_pyg.scorers.item_facts import Facts, ItemFacts, NewItems
from hakg_pyg.scorers.item_to_item import DenseItemToItem, ItemToItem
from hakg_pyg.scorers.judge import Judge
from hakg_pyg.scorers.mixture import NETWORK, ListKind, Mixture, kind_of_list
from hakg_pyg.scorers.network import Network
from hakg_pyg.scorers.ordered_network import OrderedNetwork
from hakg_pyg.scorers.pairwise import Pairwise
from hakg_pyg.scorers.popularity import PeerPopularity, Popularity
from hakg_pyg.scorers.repeats import OwnCounts, Repeats
from hakg_pyg.scorers.scores import Scores
from hakg_pyg.scorers.terms import Curve, Term

__all__ = [
    "NETWORK",
    "NEW_USER",
    "PARTS",
    "Curve",
    "DenseItemToItem",
    "Explanation",
    "Factors",
    "Facts",
    "Histories",
    "ItemFacts",
    "ItemToItem",
    "Judge",
    "ListKind",
    "Mixture",
    "Network",
    "NewItems",
    "OrderedNetwork",
    "OwnCounts",
    "Pairwise",
    "PeerPopularity",
    "Popularity",
    "Repeats",
    "Scorer",
    "Scores",
    "SharedFacts",
    "Term",
    "kind_of_list",
]
