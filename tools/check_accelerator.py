"""Checks a GPU or a TPU, under KERAS_BACKEND or else whichever of TensorFlow and JAX is installed. It needs no network.

    python -m tools.check_accelerator --data photos/ --out check [-- --strategy tpu]

It holds the device's results against the CPU's. It takes each default (grey, colour, photos, numbers, table) through
`train`, with scores, an audit, a resume and the export, and times its steps. It races PyTorch if that is installed.
Flags after `--` go to `train`. The folder gets figures.json and a picture of each default. The exit status is 1 if
anything failed.
"""

import concurrent.futures
import importlib.util
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from absl import app, flags

import ratio_gan as rg
from ratio_gan.cli.flags import parse
from ratio_gan.runs.settings import Settings
from tools import benchmark, random_backbone

TOLERANCE = 1e-4  # of the largest value. Products in TF32 miss it
DEFAULTS = ("grey", "colour", "photos", "numbers", "table")
_TIMED_STEPS = 16  # at a time, which fill one call


def few_steps(given: dict[str, Any]) -> dict[str, np.ndarray]:
    """In float32 and from fixed weights, through convolutions, classes, augmentation and the penalty."""
    import keras

    from ratio_gan.runs import devices

    random, found = np.random.RandomState(0), {}
    images = random.randint(0, 256, (64, 16, 16, 3), np.uint8), np.arange(64) % 3
    with devices.chosen(Settings(**given)) as replicas, replicas.scope():
        pair = rg.networks.resnet((16, 16, 3), 16, 16, classes=3, spectral_norm=True)
        for weight in (weight for network in pair for weight in network.weights if "variance" not in weight.path):
            weight.assign(random.normal(0, 0.1, weight.shape))
        gan = rg.RatioGAN(*pair, classes=3, augmentation=rg.Augmentation(0.5))
        optimizers = keras.optimizers.SGD(0.01), keras.optimizers.SGD(0.01)
        gan.compile("A1a", rg.penalties.MaxGradient(1.0), *optimizers, jit_compile=given.get("jit_compile", "auto"))
    logs = gan.fit(images, batch_size=16, steps_per_epoch=3, verbose=0).history
    found["losses"] = np.concatenate([logs[name] for name in ("discriminator_loss", "penalty", "generator_loss")])
    found["weights"] = np.concatenate([weight.numpy().ravel() for weight in gan.trainable_weights])
    return found | {"samples": gan.sample(8), "raw_outputs": gan.discriminate(images)}


def examples(name: str, photos: str | None, image_size: str) -> Any:
    """Without `photos`, tinted clothes stand in for them."""
    if name == "table":
        x, y = rg.data.load("ring")[:5000].T
        return pd.DataFrame({"x": x, "y": y, "side": np.where(x > y, "right", "left")})
    if name in ("grey", "numbers"):
        return rg.data.load("fashion-mini" if name == "grey" else "ring")
    images = rg.data.load(photos or rg.data.load("fashion-mini")[:1000], 16 if name == "colour" else image_size)
    tints = np.random.RandomState(0).uniform(0.3, 1, (len(images), 1, 1, 3))
    return images if images.shape[3] == 3 else (images * tints).astype(np.uint8)


def thumbnails(images: np.ndarray) -> np.ndarray:
    """Features that need no download."""
    return images[:, :: max(1, images.shape[1] // 8), :: max(1, images.shape[2] // 8)]


def train_default(data: Any, given: dict[str, Any], seconds: float, picture: Path) -> dict[str, Any]:
    from ratio_gan import pictures, storage
    from ratio_gan.runs import training
    from ratio_gan.runs.request import Request

    with tempfile.TemporaryDirectory() as folder:
        measures = {"features": thumbnails, "eval_samples": 200, "audit_samples": 200, "audit_steps": 10}
        settings = measures | given | {"data": data, "run_dir": folder}
        if data.ndim == 2:
            del settings["backbone"]
        for steps in (_TIMED_STEPS, 2 * _TIMED_STEPS):
            gan = training.carry_out(Request.of(Settings, settings | {"steps": steps}))
        batch_size = json.loads(Path(folder, "config.json").read_text())["settings"]["batch_size"]
        export_error = None
        if storage.can_export():
            exported, own = (rg.load(path) for path in (Path(folder, "saved_model"), folder))
            export_error = _difference(exported.generate(own.latent(8, 0)), own.generate(own.latent(8, 0)))

    data = gan.space.stored(data)
    batches, first, start = rg.data.batches(data, batch_size), gan.step, time.perf_counter()
    while gan.step == first or time.perf_counter() - start < seconds:
        [loss] = gan.fit(batches, steps_per_epoch=max(_TIMED_STEPS, gan.step // 4), verbose=0).history["loss"]
    rate = (gan.step - first) / (time.perf_counter() - start)
    picture.write_bytes(pictures.png(gan.space.picture(gan.sample(gan.space.shown), data[:2000])))
    return {
        "device": " ".join(filter(None, [gan.replicas.accelerator.kind, gan.replicas.accelerator.name])),
        "replicas": gan.replicas.count,
        "precision": gan.generator.dtype_policy.name,
        "xla": bool(gan.jit_compile),
        "steps": gan.step,
        "steps_a_second": rate,
        "export_error": export_error,
        "passed": bool(np.isfinite(loss) and (export_error or 0) < TOLERANCE),
    }


def agreement(given: dict[str, Any]) -> dict[str, Any]:
    device, cpu = _apart(few_steps, given), _apart(few_steps, {"data": "", "run_dir": "", "device": "cpu"})
    differences = {name: _difference(device[name], cpu[name]) for name in cpu}
    return differences | {"passed": all(difference < TOLERANCE for difference in differences.values())}


def check(options: Any, train_flags: list[str]) -> dict[str, Any]:
    os.environ.setdefault("KERAS_BACKEND", "tensorflow" if importlib.util.find_spec("tensorflow") else "jax")
    given, out = parse(Settings, ["--data=ring", "--run_dir=.", *train_flags]), Path(options.out)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        if "backbone" not in given:
            given["backbone"] = _apart(_cached_backbone) or str(
                random_backbone.write(Path(folder, "random.safetensors"))
            )
        checks = {}
        for name in options.defaults:
            data = examples(name, options.data, options.image_size)
            checks[name] = _reported(_apart, train_default, data, given, options.seconds, out / f"{name}.png")
        figures = {"backend": os.environ["KERAS_BACKEND"], "random_backbone": given["backbone"].startswith(folder)}
    is_cpu = all(found.get("device", "cpu").startswith("cpu") for found in checks.values())
    # Without an accelerator or another compiler there is nothing to hold against the CPU.
    checks["agreement"] = None if is_cpu and not given.get("jit_compile") else _reported(agreement, given)
    figures["checks"] = checks
    if options.rounds:
        peers = ["pytorch", "pytorch_compiled", *(() if is_cpu else ["pytorch_graphed"])]
        names = ["ratio_gan", *(peers if importlib.util.find_spec("torch") else ())]
        figures["benchmark"] = benchmark.race(names, ["float32", "bfloat16"], options.rounds, 2 if is_cpu else 300)
    (out / "figures.json").write_text(json.dumps(figures, indent=1) + "\n")
    return figures


def _cached_backbone() -> str | None:
    import huggingface_hub

    from ratio_gan.published import BACKBONE, FILE

    found = huggingface_hub.try_to_load_from_cache(BACKBONE.repository, FILE, revision=BACKBONE.revision)
    return found if isinstance(found, str) else None


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that a crash spares the other checks and the device's memory is given back."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _reported(function: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    try:
        return function(*arguments)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {str(error)[-2000:]}", "passed": False}


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def main(arguments: list[str]) -> int:
    figures = check(flags.FLAGS, arguments[1:])
    print(json.dumps({name: value for name, value in figures.items() if name != "benchmark"}, indent=1))
    if "benchmark" in figures:
        print(benchmark.table(figures["benchmark"]))
    return int(not all(found["passed"] for found in figures["checks"].values() if found))


if __name__ == "__main__":
    flags.DEFINE_string("data", None, "Photos, as train takes them.")
    flags.DEFINE_string("image_size", "64", "For the default for photos.")
    flags.DEFINE_string("out", "runs/accelerator", "A folder for the figures and the pictures.")
    flags.DEFINE_list("defaults", list(DEFAULTS), "Those to run.")
    flags.DEFINE_float("seconds", 15, "Of timed training, for each default.")
    flags.DEFINE_integer("rounds", 5, "Of the benchmark. 0: none.")
    app.run(main)
