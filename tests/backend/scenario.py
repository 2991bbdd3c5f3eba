"""A few steps from fixed weights, on whatever devices the arguments say: STRATEGY DEVICES OUT [PRECISION]."""

import contextlib
import os
import sys

import numpy as np

strategy, devices, out, *precision = sys.argv[1:]
if os.environ.get("KERAS_BACKEND") == "jax":
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={devices}"
    sys.modules["tensorflow"] = None  # importing it is now an error
else:
    import tensorflow as tf

    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * int(devices))

import keras  # noqa: E402

import ratio_gan as rg  # noqa: E402
from ratio_gan import backend  # noqa: E402

keras.config.set_dtype_policy(*precision or ["float32"])
random = np.random.RandomState(0)
images = random.randint(0, 256, (40, 8, 8, 1), np.uint8), np.arange(40) % 3
with contextlib.nullcontext() if strategy == "none" else backend.strategy_scope(strategy):
    pair = rg.networks.dcgan((8, 8, 1), 4, 2, classes=3, batch_norm=True)
    for weight in (weight for network in pair for weight in network.trainable_weights):
        weight.assign(random.normal(0, 0.3, weight.shape))
    gan = rg.RatioGAN(*pair, classes=3, augmentation=rg.Augmentation())
    gan.augmentation.strength.assign(0.5)
    optimizers = keras.optimizers.SGD(0.02, 0.5), keras.optimizers.SGD(0.02, 0.5)
    gan.compile("A1a", rg.penalties.MaxGradient(1.0), *optimizers, "minimax", discriminator_steps=2)
    if precision:  # low enough that no step overflows and is skipped
        for optimizer in gan.optimizer.optimizers:
            optimizer.dynamic_scale.assign(256.0)
    start = np.concatenate([weight.numpy().ravel() for weight in gan.weights if weight is not gan._step])
    callbacks = [rg.callbacks.LikelihoodRatio(images)]
    if strategy == "mirrored" and not precision:  # it makes variables of its own, inside the scope
        callbacks.append(rg.callbacks.Audit(images, rg.Critic(40, 5), every=100))
    logs = gan.fit(images, batch_size=8, epochs=2, steps_per_epoch=3, verbose=0, callbacks=callbacks).history
gan.save(f"{out}.keras")
weights = np.concatenate([weight.numpy().ravel() for weight in gan.weights if weight is not gan._step])
np.savez(
    out, weights=weights, start=start, penalty=logs["penalty"], samples=gan.sample(5, 1), replicas=gan.replicas.count
)

# Replicas with one mask would always sum a column to 0 or 4.
with gan.replicas.scope():
    noisy = keras.Sequential([keras.Input((64,)), keras.layers.Dropout(0.5, dtype="float32")])
noisy.optimizer, noisy.jit_compile = gan.optimizer, False
step = gan.replicas.step_function(noisy, lambda x: backend.replica_mean(keras.ops.mean(noisy(x, training=True)[:, 0])))
np.save(f"{out}-masks.npy", 2 * step([np.ones((2, 64), np.float32)] * 64))
