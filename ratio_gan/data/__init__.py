"""Reading samples and batching them."""

from ratio_gan.data.batching import Batches, batches
from ratio_gan.data.dataset import Dataset
from ratio_gan.data.sources import load, read

__all__ = ["Batches", "Dataset", "batches", "load", "read"]
