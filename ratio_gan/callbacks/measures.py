"""Callbacks that add measurements to the logs."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

from ratio_gan import progress
from ratio_gan.audits import copying, online
from ratio_gan.audits.critic import Critic
from ratio_gan.callbacks.periodic import Logs, Periodic
from ratio_gan.data.dataset import Modes
from ratio_gan.errors import CollapseWarning, CopyingWarning
from ratio_gan.metrics import Scorer, Scores
from ratio_gan.metrics.features import Features
from ratio_gan.samples import Batch, Samples
from ratio_gan.spaces import Space, Table

# A generator starts out nearly constant, so at first only an exact collapse counts.
_COLLAPSED_SPREAD, _EARLY_COLLAPSED_SPREAD, _EARLY_STEPS = 0.05, 1e-5, 500
_SEARCHED = 1000  # samples, for copies


class Score(float):
    """A number in the logs that carries how it was measured."""

    protocol: Mapping[str, Any]

    def measured_by(self, protocol: Mapping[str, Any]) -> Self:
        self.protocol = protocol
        return self


class Quality(Periodic):
    """Logs the averaged generator's scores, and prints them unless `fit` is silent.

    Images get `fid`, `kid` and `kid_error`. Numbers get `w1`, and with `modes` also `modes` and `near_mode`.
    Both get `precision`, `recall`, `density` and `coverage`.

    Args:
        real, count, features, modes, space: See `rg.metrics.Scorer`. The feature network is loaded here, before step 1.
        every: Steps between scores. By default, each epoch.
    """

    order = -1

    def __init__(
        self,
        real: Samples,
        count: int = 1000,
        features: Features = "inception-v3",
        every: int | None = None,
        modes: Modes | None = None,
        space: Space | None = None,
    ) -> None:
        super().__init__(every)
        self.scorer = Scorer(real, count, features, modes, space=space)
        self.scores: Scores | None = None

    def act(self, logs: Logs) -> None:
        self.scores = self.scorer(self.model)
        logs |= {name: Score(value).measured_by(self.scores.protocol) for name, value in self.scores.values.items()}
        if self.params["verbose"]:
            progress.say(f"\n{self.scores}")


class LikelihoodRatio(Periodic):
    """Logs the paper's online readings of the training discriminator, and warns of a collapse.

    `discriminator_gap` is |E_f D − E_g D|. `ratio_error` is E_f|r − 1| and `ratio_variance` is
    E_f(r − 1)²; a loss without a ratio logs `discriminator_real` and `discriminator_generated`, the
    two means of D, instead. They show stability and not quality, because the penalty flattens D.
    `spread` is the generated samples' standard deviation over the real ones'.

    Args:
        real: The data, in a tuple with its labels for a conditional model. The same `count` are used each time.
        every: Steps between readings. By default, each epoch.
    """

    order = -1

    def __init__(self, real: Samples, count: int = online.COUNT, every: int | None = None) -> None:
        super().__init__(every)
        self.real, self._collapsed = Batch.of(real).subset(count), False

    def act(self, logs: Logs) -> None:
        logs |= online.readings(self.model, self.real.half_mirrored() if self.model.reading.mirror else self.real)
        if "spread" in logs:
            self._warn_of_collapse(logs["spread"])

    def _warn_of_collapse(self, spread: float) -> None:
        step, known = self.model.step, self._collapsed
        self._collapsed = spread < (_EARLY_COLLAPSED_SPREAD if step < _EARLY_STEPS else _COLLAPSED_SPREAD)
        if self._collapsed and not known:
            message = (
                f"The generator has collapsed at step {step}: its samples vary {spread:.1%} as much as the data. "
                "Try a larger penalty weight or a lower learning rate."
            )
            warnings.warn(message, CollapseWarning, stacklevel=2)


class Audit(Periodic):
    """Logs `audit_kl`, `audit_js`, `audit_total_variation` and their errors, from a new unpenalised critic each time.

    It also logs `audit_p_value`, and for images the bound from each view, such as `audit_content_js`. Copies lower
    every bound, so `audit_copied_share` has their share of 1,000 samples, and too many give a warning.

    Args:
        every: Steps between audits. By default, each epoch.
    """

    order = -1

    def __init__(self, real: Samples, critic: Critic = Critic(), every: int | None = None) -> None:  # noqa: B008
        super().__init__(every)
        self.real, self.critic = real, critic
        self._originals: copying.Originals | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        super().on_train_begin(logs)
        self._judge = self.critic.chosen(self.model.space)

    def act(self, logs: Logs) -> None:
        pool = self.critic.pool(self.real, self.model)
        found, protocol = self._judge.judge(pool), self._judge.protocol(pool)
        values = found.as_dict()
        if not isinstance(pool.space, Table):  # whose copies `TableQuality` watches
            self._originals = self._originals or copying.Originals(Batch.of(self.real, False).values, pool.space)
            matches = self._originals.match(pool.sides(pool.rows)[0][:_SEARCHED])
            values["copied_share"] = matches.share
            if matches.is_copying:
                warnings.warn(f"At step {self.model.step:,}, {matches}", CopyingWarning, stacklevel=2)
        logs |= {f"audit_{name}": Score(value).measured_by(protocol) for name, value in values.items()}
