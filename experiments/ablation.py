"""What each choice in the default preset is worth, on CIFAR-10.

    python -m experiments.ablation --data cifar10/train --held_out cifar10/test --flagfile experiments/flags/FILE

Each `--variant` is a line of `train`'s flags. Runs get equal processor time, or equal steps, and one core each.
"""

import functools
import time
from pathlib import Path

from absl import app, flags

from experiments.parallel import run_all
from ratio_gan.cli.flags import parse
from ratio_gan.runs.settings import Settings

DATA = flags.DEFINE_string("data", None, "The training images.", required=True)
HELD_OUT = flags.DEFINE_string("held_out", None, "The images that samples are scored against.", required=True)
VARIANTS = flags.DEFINE_multi_string("variant", "", "What differs from --base.")
BASE = flags.DEFINE_string("base", "", "Flags of train that all variants start from.")
IMAGES = flags.DEFINE_integer("images", None, "Train on only so many.")
SECONDS = flags.DEFINE_float("seconds", None, "Of processor time for each run. By default, its steps decide.")
COUNT = flags.DEFINE_integer("count", 1000, "Samples a side for the scores.")
RESULTS = flags.DEFINE_string("results", None, "A .jsonl file with one row for each run.", required=True)


def run(data: str, held_out: str, plan: dict) -> dict:
    import keras

    import ratio_gan as rg
    from ratio_gan.runs.building import build
    from ratio_gan.runs.preparation import resolve
    from ratio_gan.samples import Batch

    images = rg.data.load(data)
    images = Batch(images).subset(plan["images"]).values if plan["images"] else images
    settings = resolve(parse(Settings, ["--data=-", "--run_dir=-", *plan["flags"].split()]), rg.data.Dataset(images))
    gan = build(settings, rg.data.Dataset(images))
    batches = rg.data.batches(images, settings.batch_size, settings.seed, mirror=settings.mirror)
    gan.fit(batches, steps_per_epoch=1, verbose=0)  # compiles
    start = time.process_time()

    def watch(*_: object) -> None:
        gan.stop_training = bool(plan["seconds"]) and time.process_time() - start > plan["seconds"]

    timer = keras.callbacks.LambdaCallback(on_epoch_end=watch)
    steps = 10**9 if plan["seconds"] else settings.steps
    logs = gan.fit(batches, epochs=steps, steps_per_epoch=50, max_steps=steps, verbose=0, callbacks=[timer]).history
    spent = {
        "steps": gan.step,
        "seconds": round(time.process_time() - start),
        "precision_used": gan.generator.dtype_policy.name,
    }
    scores = rg.metrics.Scorer(rg.data.load(held_out), plan["count"])(gan)
    return {**spent, **{name: values[-1] for name, values in logs.items()}, **scores.values, **scores.protocol}


def main(_: list[str]) -> None:
    shared = {"images": IMAGES.value, "seconds": SECONDS.value, "count": COUNT.value}
    plan = [{"flags": f"{BASE.value} {variant}".strip(), **shared} for variant in VARIANTS.value]
    for row in run_all(functools.partial(run, DATA.value, HELD_OUT.value), plan, Path(RESULTS.value)):
        variant = row["settings"]["flags"].removeprefix(BASE.value).strip() or "base"
        print(f"{variant:60}{row['steps']:8,} steps   KID {row['kid']:.4f}   FID {row['fid']:.1f}")


if __name__ == "__main__":
    app.run(main)
