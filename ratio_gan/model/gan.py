"""RatioGAN: the alternating update."""

import dataclasses
import functools
import types
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from ratio_gan import backend, formats, limits, losses, penalties
from ratio_gan.augmentation import Augmentation
from ratio_gan.backend import Tensor
from ratio_gan.backend.common import in_float32
from ratio_gan.data.classes import Classes
from ratio_gan.data.samples import Labelled, is_image
from ratio_gan.errors import InputError, unknown
from ratio_gan.model import optimizers
from ratio_gan.model.feed import Draw
from ratio_gan.model.fittable import Fittable
from ratio_gan.networks import inspection
from ratio_gan.networks.average import Average
from ratio_gan.sampling import Sampler, check_seed, in_batches

OBJECTIVES = ("minimax", "non_saturating")
_LOGGED = ("loss", "discriminator_loss", "penalty", "generator_loss")


@keras.saving.register_keras_serializable("ratio_gan")
class RatioGAN(Sampler, Fittable):
    """min_G max_D E_f[φ(D(x))] + E_g[ψ(D(y))] − penalty, for any two Keras models.

    Calling the model, `sample` and `export` use a running average of the generator's weights.

    Args:
        generator: From standard normal noise to samples.
        discriminator: From samples to one linear unit, the raw output.
        latent_shape: The shape of one noise input, where the generator does not declare it.
        classes: For networks that take a label as their second input: a data set's `classes`, or their number.
        augmentation: Changes the images that the discriminator trains on.
        origin: A fixed set of samples for the generator to transform, in place of noise.
        average_decay: The average's decay per step, once warmed up. 0 follows the generator exactly.
        seed: Fixes the training noise, and the batch order when `fit` is given an array.
    """

    def __init__(
        self,
        generator: keras.Model,
        discriminator: keras.Model,
        *,
        latent_shape: int | Sequence[int] | None = None,
        classes: Classes | int | None = None,
        augmentation: Augmentation | None = None,
        origin: np.ndarray | None = None,
        average_decay: float = 0.999,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__([*_LOGGED, *(["augmentation"] if augmentation else [])], **{"dtype": "float32", **kwargs})
        if classes and origin is not None:
            raise InputError("A generator that transforms an origin cannot also have classes.")
        self.generator, self.discriminator, self.augmentation = generator, discriminator, augmentation
        self.classes = classes if isinstance(classes, Classes) else Classes.equal(int(classes)) if classes else None
        self.seed = check_seed(seed)
        self.origin, self.takes_origin = origin, origin is not None
        if origin is not None and latent_shape is None:
            latent_shape = origin.shape[1:]
        declared = inspection.declared_input(generator) if latent_shape is None else latent_shape
        self.latent_shape = tuple(np.atleast_1d(declared).tolist())
        self.sample_shape = inspection.sample_shape(generator, discriminator, self.latent_shape, bool(classes))
        inspection.check_classes((generator, discriminator), len(self.classes or ()))
        if augmentation and not is_image(self.sample_shape):
            raise InputError(f"Only images can be augmented, not samples of shape {self.sample_shape}.")

        self.average = Average(generator, average_decay)
        self._graphs = types.SimpleNamespace(
            averaged=backend.compiled(self.call, self.variables),
            current=backend.compiled(self._infer, self.variables),
            discriminate=backend.compiled(self._discriminate, self.variables),
        )
        self.built = True

    def compile(
        self,
        loss: str | losses.RatioLoss = "B2",
        penalty: penalties.Penalty | None = penalties.MaxGradient(0.1),  # noqa: B008 (it is frozen)
        generator_optimizer: str | keras.Optimizer | None = None,
        discriminator_optimizer: str | keras.Optimizer | None = None,
        generator_objective: str = "minimax",
        discriminator_steps: int = 1,
        **kwargs: Any,
    ) -> None:
        """Chooses the game and how it is played.

        Args:
            loss: The pair (φ, ψ), or its name.
            penalty: The discriminator's regulariser, or None.
            generator_optimizer, discriminator_optimizer: By default Adam(1e-3, 0.5, 0.9).
            generator_objective: `"minimax"` minimises E_g[ψ]; `"non_saturating"` maximises E_g[φ].
            discriminator_steps: Discriminator updates per generator update, each on a real batch of its own.
            **kwargs: Keras's `jit_compile`, `run_eagerly` and `steps_per_execution`.
        """
        if generator_objective not in OBJECTIVES:
            raise unknown("generator objective", generator_objective, OBJECTIVES)
        limits.check_count(discriminator_steps, "discriminator_steps", most=limits.DISCRIMINATOR_STEPS)
        if "optimizer" in kwargs:
            raise InputError("A GAN has two optimizers: pass generator_optimizer and discriminator_optimizer.")
        loss = losses.get(loss)
        with self.replicas.scope():
            pair = optimizers.OptimizerPair(
                optimizers.prepare(generator_optimizer, self.generator),
                optimizers.prepare(discriminator_optimizer, self.discriminator),
            )
            super().compile(optimizer=pair, **kwargs)
        self.loss, self.penalty = loss, penalty or penalties.NoPenalty()
        self.generator_objective, self.discriminator_steps = generator_objective, discriminator_steps
        self.train_function = self.replicas.step_function(self, self.train_step)
        self.test_function = self.replicas.step_function(self, self.test_step)

    def train_step(self, draws: Sequence[Draw]) -> dict[str, Tensor]:
        """One discriminator update for each draw, then one generator update."""
        for draw in draws:
            generate = functools.partial(self._generated, draw)
            (generated, own_losses), pullback = backend.vjp(generate, self.generator.trainable_weights)
            discriminator_loss, penalty = self._update_discriminator(draw, generated)

        # The last generator pass serves again, now against the updated discriminator.
        generator_loss, direction = backend.input_gradient(functools.partial(self._generator_loss, draw), generated)
        scale = self.optimizer.generator.scale_loss(ops.ones(()))
        backend.apply(self.optimizer.generator, pullback((scale * direction, scale)), self.generator.trainable_weights)

        self.average.update(self._step)
        self._step.assign_add(1)
        return self._log(discriminator_loss, penalty, generator_loss + own_losses)

    def test_step(self, draws: Sequence[Draw]) -> dict[str, Tensor]:
        """The training losses on held-out data, with no augmentation and no update."""
        draw = Draw(*(ops.concatenate(parts) for parts in zip(*draws, strict=True)))
        with backend.frozen():
            generated, _ = self._generated(draw, training=False)
            terms = self._discriminator_terms(draw, generated, training=False)
            generator_loss = self._generator_loss(draw, generated, training=False)
        return self._log(*terms, generator_loss)

    def _generated(self, draw: Draw, training: bool = True) -> tuple[Tensor, Tensor]:
        """Samples as the discriminator sees them, and what the generator's own regularisers ask for."""
        samples = self.generator((draw.latent, draw.labels) if self.classes else draw.latent, training=training)
        return self._seen(ops.cast(samples, "float32"), draw.changes[:, 1], training), _own_losses(self.generator)

    def _seen(self, samples: Tensor, changes: Tensor, training: bool) -> Tensor:
        return self.augmentation(samples, changes) if self.augmentation and training else samples

    def _raw(self, samples: Labelled, training: bool) -> Tensor:
        return ops.reshape(ops.cast(self.discriminator(samples, training=training), "float32"), (-1,))

    def _judge(self, labels: Tensor, training: bool) -> penalties.Judge:
        network, samplewise = (
            functools.partial(self._raw, training=training),
            inspection.is_samplewise(self.discriminator),
        )
        return penalties.Judge(network, self.loss.link, samplewise, labels if self.classes else None)

    def _generator_loss(self, draw: Draw, generated: Tensor, training: bool = True) -> Tensor:
        return ops.mean(getattr(self.loss, self.generator_objective)(self._judge(draw.labels, training).raw(generated)))

    def _discriminator_terms(self, draw: Draw, generated: Tensor, training: bool = True) -> tuple[Tensor, Tensor]:
        """−J, and all that regularises the discriminator."""
        real, judge = self._seen(draw.real, draw.changes[:, 0], training), self._judge(draw.labels, training)
        if judge.samplewise:  # one pass is cheaper than two
            of_both = self._judge(ops.tile(draw.labels, [2]), training)
            on_real, on_generated = ops.split(of_both.raw(ops.concatenate([real, generated])), 2)
        else:
            on_real, on_generated = judge.raw(real), judge.raw(generated)
        if self.augmentation and training:
            self.augmentation.adapt(on_real, on_generated)
        value = ops.mean(self.loss.phi(on_real)) + ops.mean(self.loss.psi(on_generated))
        own_losses = _own_losses(self.discriminator)
        return -value, self.penalty(judge, real, generated, draw.mix) + own_losses

    def _update_discriminator(self, draw: Draw, generated: Tensor) -> tuple[Tensor, Tensor]:
        weights, optimizer = self.discriminator.trainable_weights, self.optimizer.discriminator
        terms, pullback = backend.vjp(functools.partial(self._discriminator_terms, draw, generated), weights)
        scale = optimizer.scale_loss(ops.ones(()))
        backend.apply(optimizer, pullback((scale, scale)), weights)
        self.penalty.constrain(weights)
        return terms

    def _log(self, *terms: Tensor) -> dict[str, Tensor]:
        # Workers can average only tensors that are placed on a device, which a bare read is not.
        strength = [1.0 * self.augmentation.strength] if self.augmentation else []
        # "loss" is the sum of the terms, so that TerminateOnNaN sees a failure in any of them.
        return self._record([sum(terms), *terms, *strength])

    def call(self, latent: Labelled) -> Tensor:
        """The averaged generator's samples, in float32."""
        return self._infer(latent, self.average.mapping)

    def _infer(self, latent: Labelled, weights: Sequence[tuple[keras.Variable, keras.Variable]] = ()) -> Tensor:
        # The scope also discards updates of layers' seeds, so that sampling never changes a run.
        with backend.frozen(weights), in_float32(self.generator):
            samples = ops.cast(self.generator(latent, training=False), "float32")
        return ops.clip(samples, 0, 1) if is_image(self.sample_shape) else samples

    def _discriminate(self, samples: Labelled) -> Tensor:
        with backend.frozen():
            return self._raw(samples, training=False)

    def generate(self, latent: Labelled, averaged: bool = True) -> np.ndarray:
        """The samples for these inputs; with `averaged=False`, from the generator that is being trained."""
        return in_batches(self._graphs.averaged if averaged else self._graphs.current, self.as_inputs(latent))

    def discriminate(self, samples: Labelled) -> np.ndarray:
        """The discriminator's raw output for each sample, as the loss's methods take it."""
        return in_batches(self._graphs.discriminate, self.as_samples(samples))

    def get_config(self) -> dict[str, Any]:
        names = ("name", "latent_shape", "takes_origin", "seed", "generator", "discriminator", "augmentation")
        config = {name: getattr(self, name) for name in names}
        config |= {"average_decay": self.average.decay, "classes": self.classes and dataclasses.asdict(self.classes)}
        return keras.saving.serialize_keras_object({**config, "format_version": formats.MODEL})

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        formats.check(config.pop("format_version"), formats.MODEL, "This model")
        takes_origin, classes = config.pop("takes_origin"), config.pop("classes")
        gan = cls(classes=classes and Classes(**classes), **keras.saving.deserialize_keras_object(config))
        gan.takes_origin = takes_origin
        return gan

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        names = ("loss", "penalty", "generator_objective", "discriminator_steps", "steps_per_execution")
        config = {name: getattr(self, name) for name in names}
        config["generator_optimizer"], config["discriminator_optimizer"] = self.optimizer.optimizers
        return keras.saving.serialize_keras_object(config)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))


def _own_losses(network: keras.Model) -> Tensor:
    """What the network's own regularisers ask for."""
    return sum((ops.cast(ops.sum(term), "float32") for term in network.losses), ops.zeros(()))
