"""Reading samples and batching them."""

from ratio_gan.data.batching import Batches, batches
from ratio_gan.data.dataset import Dataset, Modes
from ratio_gan.data.sources import load, load_like, read

__all__ = ["Batches", "Dataset", "Modes", "batches", "load", "load_like", "read"]
