"""Regularisers of the discriminator."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
from keras import ops

from ratio_gan import backend
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError, unknown

serializable = keras.saving.register_keras_serializable("ratio_gan")


@dataclasses.dataclass(frozen=True)
class Judge:
    """The discriminator as a penalty sees it.

    Attributes:
        network: From samples, with any labels, to raw outputs.
        link: From raw outputs to D.
        samplewise: Whether each output is known to depend on its own sample alone.
        labels: For a conditional model, one for each pair of a real and a generated sample.
    """

    network: Callable[[Any], Tensor]
    link: Callable[[Tensor], Tensor]
    samplewise: bool = False
    labels: Tensor | None = None

    def raw(self, samples: Tensor) -> Tensor:
        return self.network(samples if self.labels is None else (samples, self.labels))

    def of_rows(self, rows: Tensor) -> Self:
        """The judge of a batch made of these rows of the present one."""
        return self if self.labels is None else dataclasses.replace(self, labels=ops.take(self.labels, rows, axis=0))


@dataclasses.dataclass(frozen=True)
class Penalty:
    """A term added to the discriminator's loss. Its dataclass fields are its configuration."""

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        """The term's value. `mix` holds one uniform draw per sample, shaped to broadcast over it."""
        return ops.zeros((), "float32")

    def constrain(self, weights: Sequence[keras.Variable]) -> None:
        """Acts on the discriminator's weights after each update."""

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@serializable
class NoPenalty(Penalty):
    """Leaves the discriminator free."""


@dataclasses.dataclass(frozen=True)
class GradientPenalty(Penalty):
    """A penalty on the discriminator's slope.

    Attributes:
        weight: λ.
        on: Whose slope: that of D, after the `"link"`, or that of the `"raw"` output.
    """

    weight: float = 10.0
    on: str = "link"

    def __post_init__(self) -> None:
        if not 0 <= self.weight < math.inf:
            raise InputError(f"A penalty's weight must be zero or more, not {self.weight}.")
        if self.on not in ("link", "raw"):
            raise unknown("output to penalise", self.on, ("link", "raw"))

    def squared_slopes(self, judge: Judge, x: Tensor) -> Tensor:
        """‖∇ₓ D(xᵢ)‖² for each sample."""

        def output(x: Tensor) -> Tensor:
            return judge.link(judge.raw(x)) if self.on == "link" else judge.raw(x)

        _, gradient = backend.input_gradient(output, x)
        return ops.sum(ops.square(gradient), axis=tuple(range(1, ops.ndim(x))))


@serializable
class MaxGradient(GradientPenalty):
    """λ · maxᵢ ‖∇ₓ D(x̂ᵢ)‖², with x̂ᵢ a uniform mix of a real and a generated sample (Zhou et al., 2019)."""

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        mixed = _between(real, generated, mix)
        slopes = self.squared_slopes(judge, mixed)
        if judge.samplewise:
            # Only the steepest sample has a gradient, so second derivatives are taken for it alone.
            steepest = ops.argmax(slopes, keepdims=True)
            slopes = self.squared_slopes(judge.of_rows(steepest), ops.take(mixed, steepest, axis=0))
        return self.weight * backend.replica_max(ops.max(slopes))


@serializable
@dataclasses.dataclass(frozen=True)
class WGANGP(GradientPenalty):
    """λ · E (‖∇ₓ D(x̂)‖ − 1)², with x̂ as in `MaxGradient` (Gulrajani et al., 2017).

    Attributes:
        one_sided: Whether slopes below 1 go free.
    """

    one_sided: bool = False

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        squares = self.squared_slopes(judge, _between(real, generated, mix))
        # The root has no derivative at 0, which a level discriminator reaches.
        excess = ops.where(squares > 0, ops.sqrt(ops.where(squares > 0, squares, 1)), 0) - 1
        return self.weight * ops.mean(ops.square(ops.relu(excess) if self.one_sided else excess))


@serializable
class R1(GradientPenalty):
    """λ/2 · E_f ‖∇ₓ D(x)‖², on real samples (Mescheder et al., 2018)."""

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        return self.weight / 2 * ops.mean(self.squared_slopes(judge, real))


@serializable
class R2(GradientPenalty):
    """λ/2 · E_g ‖∇ₓ D(y)‖², on generated samples."""

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        return self.weight / 2 * ops.mean(self.squared_slopes(judge, generated))


@serializable
@dataclasses.dataclass(frozen=True)
class WeightClipping(Penalty):
    """Keeps every trainable weight within ±limit (Arjovsky et al., 2017)."""

    limit: float = 0.01

    def __post_init__(self) -> None:
        if not 0 < self.limit < math.inf:
            raise InputError(f"The limit for clipping must be positive, not {self.limit}.")

    def constrain(self, weights: Sequence[keras.Variable]) -> None:
        for weight in weights:
            weight.assign(ops.clip(weight, -self.limit, self.limit))


def _between(real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
    return real + mix * (generated - real)
