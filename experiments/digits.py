"""A classifier of MNIST's digits, to judge generators by."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

import ratio_gan as rg
from ratio_gan import files
from ratio_gan.samples import digest

LEAST_ACCURACY = 0.99


class Digits:
    """Trains on an mnist.npz's x_train, once, and refuses to serve unless it passes on x_test."""

    def __init__(self, mnist: str) -> None:
        train, test = (rg.data.read(f"{mnist}/{part}") for part in ("x_train", "x_test"))
        path = Path(files.cache_folder("digits"), f"{digest(train.samples)[:16]}.keras")
        if not path.exists():
            with files.atomic(path) as draft:
                _trained(train).save(draft)
        self.network = keras.models.load_model(path)
        self.accuracy = float(np.mean(self(test.samples) == test.labels))
        if self.accuracy < LEAST_ACCURACY:
            raise SystemExit(f"The classifier's test accuracy is only {self.accuracy:.2%}.")

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.network.predict(rg.spaces.Pixels((28, 28, 1)).encode(images), batch_size=512, verbose=0).argmax(
            axis=1
        )

    def save_features(self, path: Path) -> None:
        """The network up to its 128 hidden units, for `--features keras:FILE`."""
        with files.atomic(path) as draft:
            keras.Sequential([keras.Input((28, 28, 1)), *self.network.layers[:-2]], name="digits").save(draft)


def _trained(data: rg.data.Dataset, epochs: int = 5, batch_size: int = 128) -> keras.Model:
    keras.utils.set_random_seed(0)
    body = [layers.Conv2D(channels, 5, strides=2, padding="same", activation="relu") for channels in (32, 64)]
    head = [layers.Flatten(), layers.Dense(128, "relu"), layers.Dropout(0.3), layers.Dense(10)]
    network = keras.Sequential([keras.Input((28, 28, 1)), *body, *head])
    rate = keras.optimizers.schedules.CosineDecay(3e-3, epochs * len(data.samples) // batch_size)
    network.compile(keras.optimizers.Adam(rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    network.fit(data.space.encode(data.samples), data.labels, batch_size, epochs, verbose=0)
    return network
