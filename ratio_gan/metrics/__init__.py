"""Distances between sets of samples."""

from ratio_gan.metrics.distances import fid, kid
from ratio_gan.metrics.features import FeatureNetwork, feature_network
from ratio_gan.metrics.scores import Scorer, Scores

__all__ = ["FeatureNetwork", "Scorer", "Scores", "feature_network", "fid", "kid"]
