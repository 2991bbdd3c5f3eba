"""Checks a GPU or a TPU under JAX, with no network, in under 8 minutes.

    python -m tools.check_accelerator --data photos/ --out check

It holds the device's results against the CPU's, races PyTorch if that is installed, and trains briefly on `--data`.
The folder gets figures.json and samples.png. The exit status is 1 if the device and the CPU disagree.
"""

import importlib.util
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from absl import app, flags

from tools import benchmark

TOLERANCE = 1e-4  # of the largest value. Products in TF32 miss it


def few_steps(platform: str) -> dict[str, np.ndarray]:
    """From fixed weights, through every kind of layer that the package has. An empty `platform` is JAX's choice."""
    os.environ["JAX_PLATFORMS"] = platform
    import keras

    import ratio_gan as rg

    random, found = np.random.RandomState(0), {}
    images = random.randint(0, 256, (64, 16, 16, 3), np.uint8), np.arange(64) % 3
    pair = rg.networks.resnet((16, 16, 3), 16, 16, classes=3, spectral_norm=True)
    for weight in (weight for network in pair for weight in network.weights if "variance" not in weight.path):
        weight.assign(random.normal(0, 0.1, weight.shape))
    gan = rg.RatioGAN(*pair, classes=3, augmentation=rg.Augmentation(0.5))
    gan.compile("A1a", rg.penalties.MaxGradient(1.0), keras.optimizers.SGD(0.01), keras.optimizers.SGD(0.01))
    logs = gan.fit(images, batch_size=16, steps_per_epoch=3, verbose=0).history
    found["losses"] = np.concatenate([logs[name] for name in ("discriminator_loss", "penalty", "generator_loss")])
    found["weights"] = np.concatenate([weight.numpy().ravel() for weight in gan.trainable_weights])
    return found | {"samples": gan.sample(8), "raw_outputs": gan.discriminate(images)}


def train_briefly(data: str, image_size: str | None, seconds: float, out: Path) -> dict:
    import keras

    import ratio_gan as rg
    from ratio_gan import backend, pictures
    from ratio_gan.runs.building import build
    from ratio_gan.runs.preparation import resolve

    dataset = rg.data.read(data, image_size)
    settings = resolve({"data": data, "run_dir": ""}, dataset)
    gan, batches = build(settings, dataset), rg.data.batches(dataset.samples, settings.batch_size)
    gan.fit(batches, steps_per_epoch=1, verbose=0)  # compiles
    start = time.perf_counter()

    def watch(epoch: int, logs: dict) -> None:
        gan.stop_training = time.perf_counter() - start > seconds

    timer = keras.callbacks.LambdaCallback(on_epoch_end=watch)
    logs = gan.fit(batches, epochs=10**6, steps_per_epoch=100, verbose=0, callbacks=[timer]).history
    rate = (gan.step - 1) / (time.perf_counter() - start)
    (out / "samples.png").write_bytes(
        pictures.png(gan.space.picture(gan.sample(gan.space.shown), dataset.samples[:2000]))
    )
    facts = {"device": backend.accelerator().name, "data": str(dataset), "precision": gan.generator.dtype_policy.name}
    return facts | {"steps": gan.step, "steps_a_second": rate, "is_finite": bool(np.isfinite(logs["loss"]).all())}


def check(data: str, image_size: str | None, out: Path, seconds: float, rounds: int) -> dict:
    os.environ |= {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    out.mkdir(parents=True, exist_ok=True)
    # JAX chooses its platform once, so each part has a process of its own.
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        sides = [pool.submit(few_steps, platform) for platform in ("", "cpu")]
        figures = {"training": pool.submit(train_briefly, data, image_size, seconds, out).result()}
        device, cpu = (side.result() for side in sides)
    figures["differences"] = {
        name: float(np.abs(device[name] - cpu[name]).max() / np.abs(cpu[name]).max()) for name in cpu
    }
    figures["agrees"] = all(difference < TOLERANCE for difference in figures["differences"].values())
    if rounds:
        is_cpu = figures["training"]["device"] == "cpu"
        peers = ["pytorch", "pytorch_compiled", *(() if is_cpu else ["pytorch_graphed"])]
        names = ["ratio_gan", *(peers if importlib.util.find_spec("torch") else ())]
        figures["benchmark"] = benchmark.race(names, ["float32", "bfloat16"], rounds, 2 if is_cpu else 300)
    (out / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")
    return figures


def main(_: list[str]) -> int:
    given = flags.FLAGS
    figures = check(given.data, given.image_size, Path(given.out), given.seconds, given.rounds)
    print(json.dumps({name: value for name, value in figures.items() if name != "benchmark"}, indent=1))
    print(benchmark.table(figures.get("benchmark", [])))
    return int(not (figures["agrees"] and figures["training"]["is_finite"]))


if __name__ == "__main__":
    flags.DEFINE_string("data", "fashion-mini", "As train takes it.")
    flags.DEFINE_string("image_size", None, "Likewise.")
    flags.DEFINE_string("out", "runs/accelerator", "A folder for the figures and the picture.")
    flags.DEFINE_float("seconds", 60, "Of training.")
    flags.DEFINE_integer("rounds", 5, "Of the benchmark. 0: none.")
    app.run(main)
