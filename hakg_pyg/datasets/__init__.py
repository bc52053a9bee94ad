from hakg_pyg.datasets.power_law import SIZES, generate

__all__ = ["SIZES", "generate"]
