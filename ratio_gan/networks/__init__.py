"""Pairs of a generator and a discriminator. Each discriminator ends in one linear unit."""

from ratio_gan.networks.pairs import dcgan, dense, from_origin
from ratio_gan.networks.spectral import SpectralNorm

__all__ = ["SpectralNorm", "dcgan", "dense", "from_origin"]
