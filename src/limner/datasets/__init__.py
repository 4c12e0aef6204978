"""Read annotation files and folders of every supported format into one `Dataset`."""

from limner.datasets.dataset import Dataset, Item
from limner.datasets.reader import read_dataset
from limner.datasets.results import match_results, read_results

__all__ = ["Dataset", "Item", "match_results", "read_dataset", "read_results"]
