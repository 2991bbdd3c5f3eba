"""Regularisers of the discriminator."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import keras
from keras import ops

from ratio_gan import backend, parts
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError, unknown

serializable = keras.saving.register_keras_serializable("ratio_gan")


@dataclasses.dataclass(frozen=True)
class Judge:
    """The discriminator as a penalty sees it.

    Attributes:
        network: From what it sees of samples, with any labels, to raw outputs: one for each, or a row of them.
        link: From raw outputs to D.
        samplewise: Whether each output is known to depend on its own sample alone.
        labels: For a conditional model, one for each pair of a real and a generated sample.
        sees: From samples to what `network` takes, such as a frozen backbone's features.
    """

    network: Callable[[Any], Tensor]
    link: Callable[[Tensor], Tensor]
    samplewise: bool = False
    labels: Tensor | None = None
    sees: Callable[[Tensor], Any] = lambda samples: samples

    def raw(self, samples: Tensor) -> Tensor:
        return self.raw_of_seen(self.sees(samples))

    def raw_of_seen(self, seen: Any) -> Tensor:
        return self.network(seen if self.labels is None else (seen, self.labels))

    def gradient(self, samples: Tensor, on: str = "link") -> Tensor:
        """∇ₓ D(xᵢ) for each sample, or that of the `"raw"` output. It can be differentiated again.

        Of several outputs for a sample, it is the gradient of their mean.
        """

        def output(x: Tensor) -> Tensor:
            found = self.link(self.raw(x)) if on == "link" else self.raw(x)
            return ops.mean(found, axis=1) if ops.ndim(found) > 1 else found

        return backend.input_gradient(output, samples)[1]

    def of_rows(self, rows: Tensor) -> Self:
        """The judge of a batch made of these rows of the present one."""
        return self if self.labels is None else dataclasses.replace(self, labels=ops.take(self.labels, rows, axis=0))


class Penalty(parts.Part):
    """A term added to the discriminator's loss. Penalties add up: `R1(1) + R2(1)`, or a list of them.

    A subclass defines `__call__`, `constrain` or both. If it has an argument named `weight`, that is its λ.
    """

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        """The term's value. `mix` holds one uniform draw per sample, shaped to broadcast over it."""
        return ops.zeros((), "float32")

    def constrain(self, weights: Sequence[keras.Variable]) -> None:
        """Acts on the discriminator's weights after each update."""

    def terms(self) -> Sequence["Penalty"]:
        return [self]

    def __add__(self, other: "Penalty") -> "Sum":
        return Sum([*self.terms(), *other.terms()])

    def __str__(self) -> str:
        return parts.written(type(self).__name__, self.arguments())


@serializable
class NoPenalty(Penalty):
    """Leaves the discriminator free."""


@serializable
class Sum(Penalty):
    def __init__(self, penalties: Sequence[Penalty]) -> None:
        self.penalties = list(penalties)

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        return sum((penalty(judge, real, generated, mix) for penalty in self.penalties), ops.zeros(()))

    def constrain(self, weights: Sequence[keras.Variable]) -> None:
        for penalty in self.penalties:
            penalty.constrain(weights)

    def terms(self) -> Sequence[Penalty]:
        return self.penalties

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(keras.saving.deserialize_keras_object(config["penalties"]))

    def __str__(self) -> str:
        return " + ".join(map(str, self.penalties))


@dataclasses.dataclass(frozen=True)
class GradientPenalty(Penalty):
    """A penalty on the discriminator's slope.

    Attributes:
        weight: λ.
        on: Whose slope: that of D, after the `"link"`, or that of the `"raw"` output.
    """

    weight: float = 10.0
    on: str = "link"
    squared_share: ClassVar[float | None] = None  # of λ·‖∇D‖², in a penalty of that form

    def __post_init__(self) -> None:
        if not 0 <= self.weight < math.inf:
            raise InputError(f"A penalty's weight must be zero or more, not {self.weight}.")
        if self.on not in ("link", "raw"):
            raise unknown("output to penalise", self.on, ("link", "raw"))

    def squared_slopes(self, judge: Judge, x: Tensor) -> Tensor:
        """‖∇ₓ D(xᵢ)‖² for each sample."""
        return ops.sum(ops.square(judge.gradient(x, self.on)), axis=tuple(range(1, ops.ndim(x))))


@serializable
class MaxGradient(GradientPenalty):
    """λ · maxᵢ ‖∇ₓ D(x̂ᵢ)‖², with x̂ᵢ a uniform mix of a real and a generated sample (Zhou et al., 2019)."""

    squared_share = 1.0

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

    squared_share = 0.5

    def __call__(self, judge: Judge, real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
        return self.weight / 2 * ops.mean(self.squared_slopes(judge, real))


@serializable
class R2(GradientPenalty):
    """λ/2 · E_g ‖∇ₓ D(y)‖², on generated samples."""

    squared_share = 0.5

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


for _name, _kind in {
    "max": MaxGradient,
    "gp": WGANGP,
    "gp_one_sided": functools.partial(WGANGP, one_sided=True),
    "r1": R1,
    "r2": R2,
    "clip": WeightClipping,
    "none": NoPenalty,
}.items():
    parts.PENALTIES.add(_kind, _name)  # type: ignore[arg-type]


def get(identifier: str | Penalty | Sequence[str | Penalty] | None, **offered: Any) -> Penalty:
    """The penalty of a name, as in "max" or "r1(0.5)", or the sum of several. Names get the `offered` arguments."""
    if isinstance(identifier, Penalty):
        return identifier
    given = parts.split(identifier) if isinstance(identifier, str) else identifier or ["none"]
    if not (isinstance(given, list | tuple) and all(isinstance(one, str | Penalty) for one in given)):
        raise InputError(f"A penalty is a name, an instance of rg.penalties.Penalty or a list, not {identifier!r}.")
    made = [parts.PENALTIES.make(one, **offered) if isinstance(one, str) else one for one in given]
    return functools.reduce(Penalty.__add__, made)


def _between(real: Tensor, generated: Tensor, mix: Tensor) -> Tensor:
    return real + mix * (generated - real)
