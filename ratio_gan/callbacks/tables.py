"""The callback that scores a table's generator, and tells when it begins to memorise."""

import math

import numpy as np

from ratio_gan import backend, progress, sampling
from ratio_gan.callbacks.measures import Score
from ratio_gan.callbacks.periodic import Logs, Periodic
from ratio_gan.data import Dataset
from ratio_gan.networks.autoregressive import chain_of
from ratio_gan.networks.tables import first_surprises
from ratio_gan.ratios import trees
from ratio_gan.samples import Batch
from ratio_gan.synthesis import measures

_NEIGHBOURS, _ROUNDS, _JUDGED = 3000, 100, 3000
_WARINESS = 0.15  # the cost of each nat by which training rows surprise less. Near its least, the surprise is flat
# The gap, in nats, at about which `nearer` passes 0.55, as few held-out rows could not show. More rows bear more.
_MOST_GAP, _FEW_ROWS = 0.45, 1000
_EXCESS_COST = 100  # of each nat beyond that. It is finite, so that the least near is kept if all are too near


class TableQuality(Periodic):
    """Logs `nearer` and `detection`, and at every epoch the `surprise` of held-out rows and `training_surprise`.

    Args:
        data: A table, as `rg.data.read` gives it.
        count: Rows a side for `detection`. 0: none.
        every: Steps between scores. By default, each epoch.
    """

    order, features = -1, "boosted trees"

    def __init__(self, data: Dataset, count: int = 3000, every: int | None = None) -> None:
        super().__init__(every)
        assert data.table and data.held_out is not None
        self.trained, self.held_out, self.count = data.samples, data.held_out, count
        # A row comes several times, with its ties broken in other ways.
        sides = {"surprise": self.held_out, "training_surprise": Batch(self.trained).subset(_JUDGED).values}
        self._judged = {
            name: data.space.encode(np.tile(rows, (math.ceil(_JUDGED / len(rows)), 1))) for name, rows in sides.items()
        }
        # What the held-out rows differ by before anything is learnt, which is mostly chance.
        held, own = first_surprises(data.table, self.trained, self._judged.values())
        self._first_gap, self._most_gap = held - own, _MOST_GAP * max(1, len(self.trained) / _FEW_ROWS) ** 0.5
        trees.library()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        gan = self.model
        links = chain_of(gan.generator) if gan.likelihood_weight else None

        def surprise(rows: backend.Tensor) -> backend.Tensor:
            with backend.frozen(gan.average.mapping):
                return links.surprise(rows)  # type: ignore[union-attr]

        self._surprise = links and backend.compiled(surprise, gan.variables)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        for name, rows in self._judged.items() if self._surprise else ():
            logs[name] = float(sampling.in_batches(self._surprise, rows, 1000).mean())  # type: ignore[arg-type]
        super().on_epoch_end(epoch, logs)

    def act(self, logs: Logs) -> None:
        gan, real = self.model, Batch(self.trained).subset(self.count).values
        made = gan.generate(gan.inputs(max(_NEIGHBOURS, len(real)), 0))
        logs["nearer"], logs["nearer_error"] = measures.nearer(
            gan.space, made[:_NEIGHBOURS], self.trained, self.held_out
        )
        text = "nearer {nearer:.2f} ± {nearer_error:.2f}".format(**logs)
        if self.count:
            found, error = measures.detection(gan.space, made[: len(real)], real, self.held_out, _ROUNDS)
            protocol = {"features": self.features, "real_count": len(real), "generated_count": len(real)}
            logs["detection"] = Score(found).measured_by(protocol)
            text = f"detection {logs['detection']:.2f} ± {error:.2f}, {text}"
        if gan.replicas.is_chief:
            progress.say(f"Step {gan.step:,}: {text}")

    def rank(self, logs: Logs) -> float:
        """A number for an epoch's logs, by which `Checkpoint` keeps the generator with the lowest.

        Memorising raises the surprise of held-out rows above that of the others. Without a likelihood, the best is
        the least detected, or else the latest, of those that are not too near.
        """
        if "surprise" in logs:
            gap = logs["surprise"] - logs["training_surprise"] - self._first_gap
            return float(logs["surprise"] + _WARINESS * gap + _EXCESS_COST * max(0, gap - self._most_gap))
        is_safe = "nearer" in logs and logs["nearer"] - 2 * logs["nearer_error"] <= measures.SAFE
        return logs.get("detection", -self.model.step) if is_safe else math.inf
