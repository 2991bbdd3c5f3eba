"""Times RatioGAN.fit beside plain Keras and PyTorch steps on the same networks, on the device that each finds.

    pip install torch
    python tools/benchmark.py [--rounds 12] [--only ratio_gan,keras]

One iteration is a discriminator update with the maximum penalty and a generator update: the paper's
networks at width 64, 32×32×3 images, latent 128, batch 128, A1a. Each contestant has a process of its
own, and they take turns, so that a drifting machine slows all alike. Only ratio_gan's time includes input.
"""

import functools
import itertools
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

import numpy as np
from absl import app, flags

BATCH, LATENT, WIDTH, PENALTY = 128, 128, 64, 10.0
CHANNELS = (3, WIDTH, 2 * WIDTH, 4 * WIDTH)
IMAGES = np.random.RandomState(0).randint(0, 256, (10 * BATCH, 32, 32, 3), np.uint8)
# A pass through either network's convolutions. The least that an iteration needs is 13 of them: the
# generator's forward and two backward, and the discriminator's 6 for its loss, 2 for the penalty and 2 for G.
PASS_FLOP = sum(2 * BATCH * (16 >> i) ** 2 * 16 * a * b for i, (a, b) in enumerate(itertools.pairwise(CHANNELS)))
STEP_FLOP = 13 * PASS_FLOP

Turn = Callable[[int], object]  # takes so many steps, and waits for the last


def ratio_gan(precision: str) -> Turn:
    import keras

    import ratio_gan as rg

    keras.config.set_dtype_policy(precision.replace("bfloat16", "mixed_bfloat16"))
    gan = rg.RatioGAN(*rg.networks.dcgan(IMAGES.shape[1:], LATENT, WIDTH))
    optimizers = [keras.optimizers.Adam(1e-4, 0.5, 0.9) for _ in range(2)]
    gan.compile("A1a", rg.penalties.MaxGradient(PENALTY), *optimizers, "minimax")
    batches = rg.data.batches(IMAGES, BATCH)
    return lambda steps: gan.fit(batches, steps_per_epoch=steps, verbose=0)


def plain_keras(precision: str, onednn: bool = False) -> Turn:
    os.environ |= {"KERAS_BACKEND": "tensorflow", **({"TF_ENABLE_ONEDNN_OPTS": "1"} if onednn else {})}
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

    return lambda steps: float([step() for _ in range(steps)][-1])


def pytorch(precision: str, form: str = "eager") -> Turn:
    """`compiled` is torch.compile, which cannot differentiate twice, so the penalty stays eager. `graphed` replays the
    whole eager step as one CUDA graph."""
    import torch
    from torch import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False  # float32 is true float32 for all
    pairs = list(itertools.pairwise(CHANNELS))
    up = [(nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)) for narrow, wide in pairs[::-1]]
    down = [(nn.Conv2d(narrow, wide, 4, 2, 1), nn.LeakyReLU(0.2)) for narrow, wide in pairs]
    g = nn.Sequential(nn.Linear(LATENT, 16 * CHANNELS[-1]), nn.Unflatten(1, (-1, 4, 4)), *itertools.chain(*up))
    d = nn.Sequential(*itertools.chain(*down), nn.Flatten(), nn.Linear(16 * CHANNELS[-1], 1))
    g, d = (network.to(device, memory_format=torch.channels_last) for network in (g, d))
    options = {"fused": True, "capturable": form == "graphed"}
    g_optimizer, d_optimizer = (torch.optim.Adam(one.parameters(), 1e-4, (0.5, 0.9), **options) for one in (g, d))
    real = torch.tensor(IMAGES[:BATCH] / 255, dtype=torch.float32, device=device).permute(0, 3, 1, 2)

    def run(network: nn.Module, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False):
            y = network(x)
        return y.float().sigmoid() if network is g else nn.functional.softplus(y.float())

    fast = torch.compile(run) if form == "compiled" else run

    def step() -> torch.Tensor:
        with torch.no_grad():
            fake = fast(g, torch.randn(BATCH, LATENT, device=device))
        mixed = torch.lerp(real, fake, torch.rand(BATCH, 1, 1, 1, device=device)).requires_grad_()
        (slope,) = torch.autograd.grad(run(d, mixed).sum(), mixed, create_graph=True)
        loss = (fast(d, real) - fast(d, fake).log()).mean() + PENALTY * slope.square().sum((1, 2, 3)).max()
        d_optimizer.zero_grad()
        loss.backward(inputs=list(d.parameters()))
        d_optimizer.step()
        d.requires_grad_(False)
        loss = fast(d, fast(g, torch.randn(BATCH, LATENT, device=device))).log().mean()
        g_optimizer.zero_grad()
        loss.backward()
        g_optimizer.step()
        d.requires_grad_(True)
        return loss.detach()

    if form != "graphed":
        return lambda steps: [step() for _ in range(steps)][-1].item()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        last = step()
    return lambda steps: ([graph.replay() for _ in range(steps)], last.item())


def matrix_product(precision: str, side: int = 2048) -> Turn:
    """An iteration's arithmetic as large matrix products, which is the most that the cores can do."""
    from keras import ops, random

    matrix = random.normal((side, side), dtype=precision)
    return lambda steps: float(
        [ops.matmul(matrix, matrix) for _ in range(round(steps * STEP_FLOP / (2 * side**3)))][-1][0, 0]
    )


CONTESTANTS = {
    "ratio_gan": ratio_gan,
    "keras": plain_keras,
    "keras_onednn": functools.partial(plain_keras, onednn=True),
    "pytorch": pytorch,
    "pytorch_compiled": functools.partial(pytorch, form="compiled"),
    "pytorch_graphed": functools.partial(pytorch, form="graphed"),
    "limit": matrix_product,
}


def serve(name: str, precision: str, pipe: Connection) -> None:
    turn = CONTESTANTS[name](precision)
    while steps := pipe.recv():
        start = time.perf_counter()
        turn(steps)
        pipe.send(((time.perf_counter() - start) / steps, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))


def race(names: Sequence[str], precisions: Sequence[str], rounds: int, steps: int) -> list[dict]:
    """Each contestant's median time for a step, and its peak memory on the host. One that fails has neither."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    context, pipes = multiprocessing.get_context("spawn"), {}
    for key in itertools.product(names, precisions):
        pipes[key], theirs = context.Pipe()
        context.Process(target=serve, args=(*key, theirs), daemon=True).start()
        theirs.close()
        pipes[key].send(2)  # all compile at once
    turns: dict = {key: [] for key in pipes}
    for round in range(rounds + 2):
        for key, pipe in list(pipes.items()):
            try:
                if round:
                    pipe.send(steps)
                turns[key].append(pipe.recv())
            except (EOFError, OSError):
                del pipes[key]
    for pipe in pipes.values():
        pipe.send(0)
    rows = {key: {"name": key[0], "precision": key[1], "ms": None, "peak_mib": None} for key in turns}
    for key in pipes:
        rows[key] |= {"ms": 1e3 * statistics.median(s for s, _ in turns[key][2:]), "peak_mib": turns[key][-1][1]}
    return list(rows.values())


def table(rows: Sequence[dict]) -> str:
    ours = {row["precision"]: row["ms"] for row in rows if row["name"] == "ratio_gan"}
    lines = [f"{'':28}{'ms':>9}{'peak MiB':>10}{'× ours':>9}"]
    for row in rows:
        ratio = row["ms"] and row["ms"] / (ours.get(row["precision"]) or np.nan)
        figures = f"{row['ms']:9.2f}{row['peak_mib']:10.0f}{ratio:9.2f}" if row["ms"] else "   failed"
        lines.append(f"{row['name']:18}{row['precision']:10}{figures}")
    return "\n".join(lines)


if __name__ == "__main__":
    rounds = flags.DEFINE_integer("rounds", 12, "Turns for each contestant.")
    steps = flags.DEFINE_integer("steps", 5, "In each turn. Give some hundreds on a GPU.")
    only = flags.DEFINE_list("only", "ratio_gan,keras,keras_onednn,pytorch,limit", f"Of: {', '.join(CONTESTANTS)}.")
    precisions = flags.DEFINE_list("precisions", "float32,bfloat16", "Leave out bfloat16 where it is not native.")
    app.run(lambda _: print(table(race(only.value, precisions.value, rounds.value, steps.value))))
