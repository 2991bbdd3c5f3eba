"""Distances between sets of samples."""

from ratio_gan.metrics.distances import fid, kid
from ratio_gan.metrics.features import FeatureNetwork, feature_network
from ratio_gan.metrics.modes import mode_coverage
from ratio_gan.metrics.neighbours import prdc
from ratio_gan.metrics.scores import Scorer, Scores
from ratio_gan.metrics.transport import Transport, sliced_wasserstein, wasserstein

__all__ = [
    "FeatureNetwork",
    "Scorer",
    "Scores",
    "Transport",
    "feature_network",
    "fid",
    "kid",
    "mode_coverage",
    "prdc",
    "sliced_wasserstein",
    "wasserstein",
]
