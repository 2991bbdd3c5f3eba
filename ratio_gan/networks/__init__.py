"""Pairs of a generator and a discriminator. Each discriminator ends in one linear unit."""

from ratio_gan.networks.pairs import dcgan, dense

__all__ = ["dcgan", "dense"]
