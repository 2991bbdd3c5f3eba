"""Times RatioGAN.fit beside a plain Keras step and a plain PyTorch step on the same networks.

    pip install torch
    python tools/benchmark.py [--rounds 12] [--only ratio_gan,keras]

One iteration is a discriminator update with the maximum penalty and a generator update: the paper's
networks at width 64, 32×32×3 images, latent 128, batch 128, A1a. Each contestant has a process of its
own, and they take turns, so that a drifting machine slows all alike. Only ratio_gan's time includes input.
"""

import itertools
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import numpy as np
from absl import app, flags

ROUNDS = flags.DEFINE_integer("rounds", 12, "Turns for each contestant.")
ONLY = flags.DEFINE_list("only", "ratio_gan,keras,pytorch", "The contestants.")
PRECISIONS = flags.DEFINE_list("precisions", "float32,bfloat16", "Leave out bfloat16 where it is not native.")

BATCH, LATENT, WIDTH, PENALTY, STEPS_PER_TURN = 128, 128, 64, 10.0, 5
CHANNELS = (3, WIDTH, 2 * WIDTH, 4 * WIDTH)
IMAGES = np.random.RandomState(0).randint(0, 256, (10 * BATCH, 32, 32, 3), np.uint8)
# A pass through either network's convolutions. The least that an iteration needs is 13 of them: the
# generator's forward and two backward, and the discriminator's 6 for its loss, 2 for the penalty and 2 for G.
PASS_FLOP = sum(2 * BATCH * (16 >> i) ** 2 * 16 * a * b for i, (a, b) in enumerate(itertools.pairwise(CHANNELS)))
STEP_FLOP = 13 * PASS_FLOP

Turn = Callable[[], object]


def ratio_gan(precision: str) -> Turn:
    import keras

    import ratio_gan as rg

    keras.config.set_dtype_policy(precision.replace("bfloat16", "mixed_bfloat16"))
    gan = rg.RatioGAN(*rg.networks.dcgan(IMAGES.shape[1:], LATENT, WIDTH))
    gan.compile("A1a", rg.penalties.MaxGradient(PENALTY), *(keras.optimizers.Adam(1e-4, 0.5, 0.9) for _ in range(2)))
    batches = rg.data.batches(IMAGES, BATCH)
    return lambda: gan.fit(batches, steps_per_epoch=STEPS_PER_TURN, verbose=0)


def plain_keras(precision: str) -> Turn:
    import keras
    import tensorflow as tf
    from keras import layers

    keras.config.set_dtype_policy(precision.replace("bfloat16", "mixed_bfloat16"))
    up = [(layers.ReLU(), layers.Conv2DTranspose(count, 4, 2, "same")) for count in CHANNELS[2::-1]]
    down = [(layers.Conv2D(count, 4, 2, "same"), layers.LeakyReLU(0.2)) for count in CHANNELS[1:]]
    stem = keras.Input((LATENT,)), layers.Dense(16 * CHANNELS[-1]), layers.Reshape((4, 4, -1))
    g = keras.Sequential([*stem, *itertools.chain(*up), layers.Activation("sigmoid", dtype="float32")])
    head = layers.Flatten(), layers.Dense(1, "softplus", dtype="float32")
    d = keras.Sequential([keras.Input((32, 32, 3)), *itertools.chain(*down), *head])
    g_optimizer, d_optimizer = (keras.optimizers.Adam(1e-4, 0.5, 0.9) for _ in range(2))
    real = tf.constant(IMAGES[:BATCH] / 255, "float32")

    @tf.function
    def step() -> tf.Tensor:
        fake = g(tf.random.normal((BATCH, LATENT)))
        mixed = real + tf.random.uniform((BATCH, 1, 1, 1)) * (fake - real)
        with tf.GradientTape() as tape:
            with tf.GradientTape() as inner:
                inner.watch(mixed)
                value = d(mixed)
            penalty = tf.reduce_max(tf.reduce_sum(inner.gradient(value, mixed) ** 2, (1, 2, 3)))
            loss = tf.reduce_mean(d(real) - tf.math.log(d(fake))) + PENALTY * penalty
        d_optimizer.apply(tape.gradient(loss, d.trainable_weights), d.trainable_weights)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.math.log(d(g(tf.random.normal((BATCH, LATENT))))))
        g_optimizer.apply(tape.gradient(loss, g.trainable_weights), g.trainable_weights)
        return loss

    return lambda: [float(step()) for _ in range(STEPS_PER_TURN)]


def pytorch(precision: str) -> Turn:
    import torch
    from torch import nn

    pairs = list(itertools.pairwise(CHANNELS))
    up = [(nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)) for narrow, wide in pairs[::-1]]
    down = [(nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2)) for narrow, wide in pairs]
    g = nn.Sequential(nn.Linear(LATENT, 16 * CHANNELS[-1]), nn.Unflatten(1, (-1, 4, 4)), *itertools.chain(*up))
    d = nn.Sequential(*itertools.chain(*down), nn.Flatten(), nn.Linear(16 * CHANNELS[-1], 1))
    g, d = (network.to(memory_format=torch.channels_last) for network in (g, d))
    g_optimizer, d_optimizer = (torch.optim.Adam(one.parameters(), 1e-4, (0.5, 0.9), fused=True) for one in (g, d))
    real = torch.tensor(IMAGES[:BATCH] / 255, dtype=torch.float32).permute(0, 3, 1, 2)

    def run(network: nn.Module, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            y = network(x)
        return y.float().sigmoid() if network is g else nn.functional.softplus(y.float())

    def step() -> float:
        with torch.no_grad():
            fake = run(g, torch.randn(BATCH, LATENT))
        mixed = torch.lerp(real, fake, torch.rand(BATCH, 1, 1, 1)).requires_grad_()
        (slope,) = torch.autograd.grad(run(d, mixed).sum(), mixed, create_graph=True)
        loss = (run(d, real) - run(d, fake).log()).mean() + PENALTY * slope.square().sum((1, 2, 3)).max()
        d_optimizer.zero_grad()
        loss.backward(inputs=list(d.parameters()))
        d_optimizer.step()
        d.requires_grad_(False)
        loss = run(d, run(g, torch.randn(BATCH, LATENT))).log().mean()
        g_optimizer.zero_grad()
        loss.backward()
        g_optimizer.step()
        d.requires_grad_(True)
        return loss.item()

    return lambda: [step() for _ in range(STEPS_PER_TURN)]


def matrix_product(precision: str, side: int = 2048) -> Turn:
    """An iteration's arithmetic as large matrix products, which is the most that the cores can do."""
    import tensorflow as tf

    matrix = tf.random.normal((side, side), dtype=precision)
    return lambda: [tf.matmul(matrix, matrix) for _ in range(round(STEPS_PER_TURN * STEP_FLOP / (2 * side**3)))]


CONTESTANTS = {"ratio_gan": ratio_gan, "keras": plain_keras, "pytorch": pytorch, "limit": matrix_product}


def serve(name: str, precision: str, pipe: Connection) -> None:
    turn = CONTESTANTS[name](precision)
    while pipe.recv():
        start = time.perf_counter()
        turn()
        seconds = (time.perf_counter() - start) / STEPS_PER_TURN
        pipe.send((seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))


def main(_: list[str]) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    context, pipes = multiprocessing.get_context("spawn"), {}
    for key in itertools.product([*ONLY.value, "limit"], PRECISIONS.value):
        pipes[key], theirs = context.Pipe()
        context.Process(target=serve, args=(*key, theirs), daemon=True).start()
        theirs.close()
    turns: dict = {key: [] for key in pipes}
    for _ in range(ROUNDS.value + 1):
        for key, pipe in pipes.items():
            pipe.send(True)
            turns[key].append(pipe.recv())
    for pipe in pipes.values():
        pipe.send(False)
    times = {key: statistics.median(seconds for seconds, _ in found[1:]) for key, found in turns.items()}
    print(
        f"{'':20}{'ms':>7}{'peak MiB':>10}{'of limit':>10}", *(f"{'× ours, ' + name:>18}" for name in PRECISIONS.value)
    )
    for (name, precision), seconds in times.items():
        share = times["limit", precision] / seconds
        ratios = (f"{seconds / times.get(('ratio_gan', ours), np.nan):18.2f}" for ours in PRECISIONS.value)
        print(f"{name:10}{precision:10}{1e3 * seconds:7.0f}{turns[name, precision][-1][1]:10.0f}{share:10.0%}", *ratios)


if __name__ == "__main__":
    app.run(main)
