"""Cross-fitting an ensemble: member k learns log r from every fold but the k-th."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from ratio_gan import backend, progress
from ratio_gan.backend import Tensor
from ratio_gan.data.samples import Labelled
from ratio_gan.estimation import terms
from ratio_gan.estimation.pool import Pool
from ratio_gan.losses import RatioLoss
from ratio_gan.networks.average import Average
from ratio_gan.sampling import in_batches

# The gain that a term must show, in standard errors: to leave r = 1, and to join others.
_FIRST_EVIDENCE, _FURTHER_EVIDENCE = 2.0, 0.5
_SMALL_TABLE = 80_000  # rows. A larger one gets more steps in proportion
_PROGRESS, _LEAST_PROGRESS = 0.1, 1e-4  # what earns more steps: in standard errors, and in nats


@dataclasses.dataclass(frozen=True)
class Fit:
    """An ensemble, each row's log r from the member that never saw it, and the steps of each term that was kept."""

    network: keras.Model
    out_of_fold: np.ndarray
    steps: dict[str, int]


class _Best(NamedTuple):
    gain: float = 0.0
    error: float = 0.0
    step: int = 0
    weights: Sequence[np.ndarray] = ()


@dataclasses.dataclass
class Fitter:
    """Adds terms to log r one at a time, from r = 1. A term stays only if it helps on held-out rows.

    Attributes:
        inputs: From indices of the pool's rows to the networks' inputs.
        held_out: The most rows from each side that are scored at each check.
    """

    pool: Pool
    inputs: Callable[[np.ndarray], Labelled]
    loss: RatioLoss
    max_steps: int
    batch_size: int = 512
    held_out: int = 50_000
    seed: int = 0

    def fit(self, candidates: Sequence[terms.Term]) -> Fit:
        pool, everything = self.pool, np.arange(len(self.pool.rows))
        self._random = np.random.RandomState(self.seed)
        self._so_far = np.zeros((len(everything), pool.fold_count), np.float32)
        usable = [side[pool.shares[side] > 0] for side in pool.sides(everything)]
        self._checked = np.concatenate([self._random.permutation(side)[: self.held_out] for side in usable])
        kept: dict[str, int] = {}
        for term in candidates:
            if steps := self._train(term, _FURTHER_EVIDENCE if kept else _FIRST_EVIDENCE):
                kept[term.network.name] = steps
                self._so_far += self._predict(backend.compiled(term.network, term.network.variables), everything)
        networks = [term.network for term in candidates if term.network.name in kept]
        network = terms.summed(networks, candidates[0].network)
        return Fit(network, self._so_far[everything, pool.folds].astype(np.float64), kept)

    def _train(self, term: terms.Term, evidence: float) -> int:
        """Leaves the network at its best averaged weights and returns their step, or 0 if they are no help."""
        average, rows = Average(term.network, 0.999), self._checked
        update = self._updater(term, average)
        averaged = backend.compiled(
            lambda x: average.apply(term.network, x), [*term.network.variables, *average.weights]
        )
        own = np.arange(len(rows)), self.pool.folds[rows]
        before = self._so_far[rows][own]
        baseline = self._score(before, rows)
        step, deadline, milestone, best = 0, term.patience, 0.0, _Best()
        limit = min(self.max_steps, term.steps * max(1, len(self.pool.rows) // _SMALL_TABLE))
        with progress.bar(f"Fitting ({term.network.name})", None, "step") as bar:
            while step < min(limit, deadline):
                for _ in range(stretch := min(max(5, math.ceil(step / 4)), limit - step)):
                    update(*self._batch())
                    bar.update()
                step += stretch
                after = before + self._predict(averaged, rows)[own]
                gain, error = self.pool.expectation(self._score(after, rows) - baseline, rows)
                if gain > best.gain:
                    best = _Best(gain, error, step, average.get_weights())
                if gain > milestone + max(_PROGRESS * error, _LEAST_PROGRESS):
                    milestone, deadline = gain, term.patience + 3 * step // 2
        if best.gain <= evidence * best.error:
            return 0
        for (weight, _), value in zip(average.mapping, best.weights, strict=True):
            weight.assign(value)
        return best.step

    def _updater(self, term: terms.Term, average: Average) -> Callable[..., None]:
        weights, optimizer = term.network.trainable_weights, keras.optimizers.Adam(term.learning_rate, beta_2=0.99)
        optimizer.build(weights)

        def update(x: Tensor, so_far: Tensor, visible: Tensor) -> None:
            def objective() -> Tensor:
                log_ratio = ops.where(visible, so_far + term.network(x, training=True), 0)
                top, bottom = ops.split(self.loss.raw_output(log_ratio), 2)
                return sum(term.network.losses, -ops.sum(ops.mean(self.loss.psi(top) + self.loss.phi(bottom), axis=0)))

            _, pullback = backend.vjp(objective, weights)
            average.update(optimizer.iterations)
            backend.apply(optimizer, pullback(ops.ones(())), weights)

        return backend.stateful(update, [*term.network.variables, *optimizer.variables, *average.variables], term.xla)

    def _batch(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self.pool.draw(self.batch_size, self._random)
        return self.inputs(rows), self._so_far[rows], self.pool.folds[rows, None] != np.arange(self.pool.fold_count)

    def _predict(self, network: Callable[[np.ndarray], Tensor], rows: np.ndarray) -> np.ndarray:
        return in_batches(lambda part: network(self.inputs(part)), rows, 2 * self.batch_size)

    def _score(self, log_ratio: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # The logistic score judges every loss: some losses' own values have no finite variance.
        return -np.logaddexp(0, np.where(self.pool.on_top[rows], -log_ratio, log_ratio).astype(np.float64))
