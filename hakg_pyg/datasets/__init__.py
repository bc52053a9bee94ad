"""The paper's data sets, generated shops, and random graphs for benchmarks."""

from hakg_pyg.datasets.grocer import write_grocer
from hakg_pyg.datasets.names import resolve
from hakg_pyg.datasets.power_law import SIZES, generate
from hakg_pyg.datasets.published import AlibabaIFashion, LastFM, Yelp2018
from hakg_pyg.datasets.shop import demo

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
