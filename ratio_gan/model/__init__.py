"""The adversarial game as a Keras model."""

from ratio_gan.model.gan import RatioGAN

__all__ = ["RatioGAN"]
