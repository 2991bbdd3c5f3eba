"""A discriminator trained alone, between two fixed sets of vectors."""

import dataclasses

import keras
import numpy as np

import ratio_gan as rg
from ratio_gan import backend
from ratio_gan.losses import analysis
from ratio_gan.model.update import Contest, Update

BATCH = 1024


@dataclasses.dataclass(frozen=True)
class Trained:
    network: keras.Model
    loss: rg.losses.RatioLoss

    def divergence(self, real: np.ndarray, generated: np.ndarray) -> float:
        """J − φ(ω(1)) − ψ(ω(1))."""
        phi, _ = analysis.centred(self.loss, self.network(real))
        _, psi = analysis.centred(self.loss, self.network(generated))
        return float(phi.mean() + psi.mean())

    def steepest_slope(self, real: np.ndarray, generated: np.ndarray) -> float:
        """The largest gradient norm on the samples and on random points between them."""
        between = real + np.random.RandomState(0).rand(len(real), 1) * (generated - real)
        points = np.concatenate([real, generated, between])
        return float(np.linalg.norm(analysis.slopes(self.network, points), axis=1).max())


def train(
    real: np.ndarray, generated: np.ndarray, loss: str, penalty: rg.penalties.Penalty | None = None, steps: int = 600
) -> Trained:
    keras.utils.set_random_seed(0)
    both, random = np.concatenate([real, generated]), np.random.RandomState(0)
    _, network = rg.networks.dense(both.shape[1:], width=32, depth=2, center=both.mean(0), scale=both.std(0))
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, steps))
    optimizer.build(network.trainable_weights)
    update = Update(network, rg.losses.get(loss), rg.penalties.get(penalty), optimizer)
    judge = rg.penalties.Judge(network, update.loss.link, samplewise=True)
    step = backend.stateful(lambda contest: update(judge, contest), [*network.variables, *optimizer.variables])
    for _ in range(steps):
        sides = (side[random.randint(len(side), size=BATCH)] for side in (real, generated))
        step(Contest(*(part.astype(np.float32) for part in (*sides, random.rand(BATCH, 1)))))
    return Trained(network, update.loss)
