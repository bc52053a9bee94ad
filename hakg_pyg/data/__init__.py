from hakg_pyg.data.dataset import TARGET, Dataset

__all__ = ["TARGET", "Dataset"]
