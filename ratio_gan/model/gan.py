"""RatioGAN: the alternating update."""

import functools
import itertools
import types
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from ratio_gan import backend, formats, losses, penalties
from ratio_gan.backend import Tensor
from ratio_gan.backend.common import in_float32
from ratio_gan.data.samples import as_float, is_image
from ratio_gan.errors import InputError, unknown
from ratio_gan.model import optimizers
from ratio_gan.model.feed import Draw, Feed
from ratio_gan.model.loop import Loop
from ratio_gan.model.mean import Mean
from ratio_gan.networks import inspection
from ratio_gan.networks.average import Average
from ratio_gan.sampling import Sampler, check_seed, in_batches

OBJECTIVES = ("minimax", "non_saturating")
_LOGGED = ("loss", "discriminator_loss", "penalty", "generator_loss")


@keras.saving.register_keras_serializable("ratio_gan")
class RatioGAN(Sampler, keras.Model):
    """min_G max_D E_f[φ(D(x))] + E_g[ψ(D(y))] − penalty, for any two Keras models.

    Calling the model, `sample` and `export` use a running average of the generator's weights.

    Args:
        generator: From standard normal noise to samples.
        discriminator: From samples to one linear unit, the raw output.
        latent_shape: The shape of one noise input, where the generator does not declare it.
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
        origin: np.ndarray | None = None,
        average_decay: float = 0.999,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.generator, self.discriminator = generator, discriminator
        self.seed = check_seed(seed)
        self.origin, self.takes_origin = origin, origin is not None
        if origin is not None and latent_shape is None:
            latent_shape = origin.shape[1:]
        declared = inspection.declared_input(generator) if latent_shape is None else latent_shape
        self.latent_shape = tuple(np.atleast_1d(declared).tolist())
        self.sample_shape = inspection.sample_shape(generator, discriminator, self.latent_shape)

        self._step = self.add_weight((), "zeros", "int", trainable=False, name="step")
        self.average = Average(generator, average_decay)
        self._means = [Mean(name=name) for name in _LOGGED]
        self.replicas = backend.Replicas()
        self._graphs = types.SimpleNamespace(
            averaged=backend.compiled(self.call, self.variables),
            current=backend.compiled(self._infer, self.variables),
            judge=backend.compiled(self._judge, self.variables),
        )
        self.built = True

    @property
    def step(self) -> int:
        """The number of generator updates so far."""
        return int(self._step.numpy())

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
        if discriminator_steps < 1:
            raise InputError(f"discriminator_steps must be at least 1, not {discriminator_steps}.")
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
        for real, latent, mix in draws:
            generate = functools.partial(self._generate_for_training, latent)
            (generated, own_losses), pullback = backend.vjp(generate, self.generator.trainable_weights)
            discriminator_loss, penalty = self._update_discriminator(real, generated, mix)

        # The last generator pass serves again, now against the updated discriminator.
        generator_loss, direction = backend.input_gradient(self._generator_loss, generated)
        scale = self.optimizer.generator.scale_loss(ops.ones(()))
        backend.apply(self.optimizer.generator, pullback((scale * direction, scale)), self.generator.trainable_weights)

        self.average.update(self._step)
        self._step.assign_add(1)
        return self._log(discriminator_loss, penalty, generator_loss + own_losses)

    def test_step(self, draws: Sequence[Draw]) -> dict[str, Tensor]:
        """The training losses on held-out data, with no update."""
        real, latent, mix = (ops.concatenate(parts) for parts in zip(*draws, strict=True))
        with backend.frozen():
            generated = ops.cast(self.generator(latent, training=False), "float32")
            terms = self._discriminator_terms(real, generated, mix, training=False)
            generator_loss = self._generator_loss(generated, training=False)
        return self._log(*terms, generator_loss)

    def _generate_for_training(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        return ops.cast(self.generator(latent, training=True), "float32"), _own_losses(self.generator)

    def _raw(self, samples: Tensor, training: bool = True) -> Tensor:
        return ops.reshape(ops.cast(self.discriminator(samples, training=training), "float32"), (-1,))

    def _generator_loss(self, generated: Tensor, training: bool = True) -> Tensor:
        return ops.mean(getattr(self.loss, self.generator_objective)(self._raw(generated, training)))

    def _discriminator_terms(
        self, real: Tensor, generated: Tensor, mix: Tensor, training: bool = True
    ) -> tuple[Tensor, Tensor]:
        """−J, and all that regularises the discriminator."""
        raw = functools.partial(self._raw, training=training)
        critic = penalties.Critic(raw, self.loss.link, inspection.is_samplewise(self.discriminator))
        if critic.samplewise:  # one pass is cheaper than two
            on_real, on_generated = ops.split(raw(ops.concatenate([real, generated])), 2)
        else:
            on_real, on_generated = raw(real), raw(generated)
        value = ops.mean(self.loss.phi(on_real)) + ops.mean(self.loss.psi(on_generated))
        own_losses = _own_losses(self.discriminator)
        return -value, self.penalty(critic, real, generated, mix) + own_losses

    def _update_discriminator(self, real: Tensor, generated: Tensor, mix: Tensor) -> tuple[Tensor, Tensor]:
        weights, optimizer = self.discriminator.trainable_weights, self.optimizer.discriminator
        terms, pullback = backend.vjp(functools.partial(self._discriminator_terms, real, generated, mix), weights)
        scale = optimizer.scale_loss(ops.ones(()))
        backend.apply(optimizer, pullback((scale, scale)), weights)
        self.penalty.constrain(weights)
        return terms

    def _log(self, *terms: Tensor) -> dict[str, Tensor]:
        # "loss" is the sum of the terms, so that TerminateOnNaN sees a failure in any of them.
        for metric, value in zip(self.metrics, backend.replica_mean([sum(terms), *terms]), strict=True):
            metric.update_state(value)
        return self.get_metrics_result()

    @property
    def metrics(self) -> list[keras.Metric]:
        return self._means

    def call(self, latent: Tensor) -> Tensor:
        """The averaged generator's samples, in float32."""
        return self._infer(latent, self.average.mapping)

    def _infer(self, latent: Tensor, weights: Sequence[tuple[keras.Variable, keras.Variable]] = ()) -> Tensor:
        # The scope also discards updates of layers' seeds, so that sampling never changes a run.
        with backend.frozen(weights), in_float32(self.generator):
            samples = ops.cast(self.generator(latent, training=False), "float32")
        return ops.clip(samples, 0, 1) if is_image(self.sample_shape) else samples

    def _judge(self, samples: Tensor) -> Tensor:
        with backend.frozen():
            return self._raw(samples, training=False)

    def generate(self, latent: np.ndarray, averaged: bool = True) -> np.ndarray:
        """The samples for these inputs; with `averaged=False`, from the generator that is being trained."""
        return in_batches(self._graphs.averaged if averaged else self._graphs.current, self.as_inputs(latent))

    def discriminate(self, samples: np.ndarray) -> np.ndarray:
        """The discriminator's raw output for each sample, as the loss's methods take it."""
        return in_batches(self._graphs.judge, as_float(samples, self.sample_shape))

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int = 64,
        epochs: int = 1,
        *,
        steps_per_epoch: int | None = None,
        shuffle: bool = True,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains on `rg.data.batches`, an array, a `tf.data.Dataset` or any other iterable of batches.

        A step is one generator update. Labels, whether in `y` or in tuple batches, are ignored. uint8
        means 0 to 255, and float images mean [0, 1]. `batch_size` and `shuffle` apply to an array.
        `Loop` lists the other arguments.
        """
        return Loop(self, self._feed(x, batch_size, steps_per_epoch, shuffle), epochs, **kwargs).run()

    def evaluate(self, x: Any, batch_size: int = 64, steps: int | None = None) -> dict[str, float]:
        """The training losses on held-out data, which is given as to `fit`. They do not measure quality."""
        feed = self._feed(x, batch_size, steps, shuffle=False)
        self.reset_metrics()
        for draws in itertools.islice(feed.groups(0), feed.steps_per_epoch):
            self.test_function(draws)
        return self.get_metrics_result()

    def train_on_batch(self, x: Any) -> dict[str, float]:
        """One step on a real batch, or on a list of one for each discriminator update."""
        feed = self._feed(x if isinstance(x, list) else [x], 0, 1, shuffle=False)
        self.reset_metrics()
        self.train_function(next(feed.groups(self.step)))
        return self.get_metrics_result()

    def _feed(self, x: Any, batch_size: int, steps: int | None, shuffle: bool) -> Feed:
        if not self.compiled:
            raise InputError("Call compile() first.")
        return Feed(self, x, batch_size, steps, shuffle)

    def save_own_variables(self, store: Any) -> None:
        for index, variable in enumerate(self._own_state()):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: Any) -> None:
        for index, variable in enumerate(self._own_state()):
            variable.assign(np.asarray(store[str(index)]))

    def _own_state(self) -> list[keras.Variable]:
        """The step, and the seeds of layers such as Dropout, which Keras itself does not save."""
        weights = {id(weight) for weight in self.weights}
        return [self._step, *(variable for variable in self.variables if id(variable) not in weights)]

    def get_config(self) -> dict[str, Any]:
        names = ("name", "latent_shape", "takes_origin", "seed", "generator", "discriminator")
        config = {name: getattr(self, name) for name in names}
        return keras.saving.serialize_keras_object(
            {**config, "average_decay": self.average.decay, "format_version": formats.MODEL}
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = dict(config)
        formats.check(config.pop("format_version"), formats.MODEL, "This model")
        takes_origin = config.pop("takes_origin")
        gan = cls(**keras.saving.deserialize_keras_object(config))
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
