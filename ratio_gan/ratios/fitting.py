"""Cross-fitting an ensemble: member k learns log r from every fold but the k-th."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from ratio_gan import backend, progress
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError
from ratio_gan.losses import RatioLoss
from ratio_gan.model.update import Contest, Update
from ratio_gan.networks.average import Average
from ratio_gan.penalties import Judge, NoPenalty
from ratio_gan.ratios import terms
from ratio_gan.ratios.pool import Pool
from ratio_gan.samples import Batch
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
    inputs: Callable[[np.ndarray], Batch]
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
        if not term.network.trainable_weights:
            raise InputError("The network has no trainable weights. Leave at least its last layer trainable.")
        optimizer = keras.optimizers.Adam(term.learning_rate, beta_2=0.99)
        optimizer.build(term.network.trainable_weights)

        def raw(inputs: tuple[Tensor, dict[str, Tensor]]) -> Tensor:
            """One column for each member, with what the other terms found. A member is blind to its own fold."""
            values, known = inputs
            own = term.network((values, known["labels"]) if "labels" in known else values, training=True)
            return self.loss.raw_output(ops.where(known["visible"], known["so_far"] + own, 0))

        def update(top: Any, bottom: Any) -> None:
            average.update(optimizer.iterations)
            judge, contest = Judge(raw, self.loss.link, True, bottom[1]), Contest(bottom[0], top[0], None, top[1])
            Update(term.network, self.loss, NoPenalty(), optimizer)(judge, contest)

        return backend.stateful(update, [*term.network.variables, *optimizer.variables, *average.variables], term.xla)

    def _batch(self) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """The numerator's rows and then the denominator's, each with what is known of them."""
        for rows in np.split(self.pool.draw(self.batch_size, self._random), 2):
            batch, visible = self.inputs(rows), self.pool.folds[rows, None] != np.arange(self.pool.fold_count)
            labels = {} if batch.labels is None else {"labels": batch.labels}
            yield batch.values, {"so_far": self._so_far[rows], "visible": visible, **labels}

    def _predict(self, network: Callable[[np.ndarray], Tensor], rows: np.ndarray) -> np.ndarray:
        return in_batches(lambda part: network(self.inputs(part).plain), rows, 2 * self.batch_size)

    def _score(self, log_ratio: np.ndarray, rows: np.ndarray) -> np.ndarray:
        # The logistic score judges every loss: some losses' own values have no finite variance.
        return -np.logaddexp(0, np.where(self.pool.on_top[rows], -log_ratio, log_ratio).astype(np.float64))
