"""The paper's data sets, generated shops, and random graphs for benchmarks."""

from typing import TYPE_CHECKING

from hakg_pyg.datasets.grocer import write_grocer
from hakg_pyg.datasets.names import resolve
from hakg_pyg.datasets.power_law import SIZES, generate
from hakg_pyg.datasets.shop import demo
from hakg_pyg.lazy import on_first_use

if TYPE_CHECKING:
    from hakg_pyg.datasets.published import AlibabaIFashion, LastFM, Yelp2018

__all__ = [
    "SIZES",
    "AlibabaIFashion",
    "LastFM",
    "Yelp2018",
    "demo",
    "generate",
    "resolve",
    "write_grocer",
]

# These load PyG.
__getattr__ = on_first_use(
    __name__, AlibabaIFashion="published", LastFM="published", Yelp2018="published"
)
