"""What each choice in the default preset is worth.

    python -m experiments.ablation --data cifar10/train --held_out cifar10/test --flagfile experiments/flags/FILE

Each `--variant` is a line of `train`'s flags. Runs get equal processor time, or equal steps, and one core each.
"""

import functools
import hashlib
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
SECOND = flags.DEFINE_string("second_features", None, "Another feature network to score with, such as dinov2.")
RESULTS = flags.DEFINE_string("results", None, "A .jsonl file with one row for each run.", required=True)
KEEP = flags.DEFINE_string("keep", None, "A folder for each run's model and a picture of its samples.")


def run(data: str, held_out: str, second: str | None, keep: str | None, plan: dict) -> dict:
    import keras

    import ratio_gan as rg
    from ratio_gan.runs.building import build
    from ratio_gan.runs.preparation import resolve
    from ratio_gan.samples import Batch

    given = parse(Settings, ["--data=-", "--run_dir=-", *plan["flags"].split()])
    images = rg.data.load(data, given.get("image_size"))
    images = Batch(images).subset(plan["images"]).values if plan["images"] else images
    settings = resolve(given, rg.data.Dataset(images))
    gan = build(settings, rg.data.Dataset(images))
    batches = rg.data.batches(images, settings.batch_size, settings.seed, mirror=settings.mirror)
    gan.fit(batches, steps_per_epoch=1, verbose=0)  # compiles
    start = time.process_time()

    def watch(*_: object) -> None:
        gan.stop_training = bool(plan["seconds"]) and time.process_time() - start > plan["seconds"]

    timer = keras.callbacks.LambdaCallback(on_epoch_end=watch)
    steps = 10**9 if plan["seconds"] else settings.steps
    logs = gan.fit(batches, epochs=steps, steps_per_epoch=25, max_steps=steps, verbose=0, callbacks=[timer]).history
    row = {
        "steps": gan.step,
        "seconds": round(time.process_time() - start),
        "precision_used": gan.generator.dtype_policy.name,
        **{name: values[-1] for name, values in logs.items()},
    }
    if keep:
        (path := Path(keep, hashlib.sha256(str(plan).encode()).hexdigest()[:8])).parent.mkdir(exist_ok=True)
        gan.save(path.with_suffix(".keras"))
        gan.space.picture(gan.sample(64)).save(path.with_suffix(".png"))
        row["kept"] = path.name
    real = rg.data.load(held_out, given.get("image_size"))
    scorer = functools.partial(rg.metrics.Scorer, real, plan["count"], mirror=settings.mirror)
    scores = scorer()(gan)
    return row | scores.values | scores.protocol | ({second: scorer(second)(gan).values} if second else {})


def main(_: list[str]) -> None:
    shared = {"images": IMAGES.value, "seconds": SECONDS.value, "count": COUNT.value}
    plan = [{"flags": f"{BASE.value} {variant}".strip(), **shared} for variant in VARIANTS.value]
    each = functools.partial(run, DATA.value, HELD_OUT.value, SECOND.value, KEEP.value)
    for row in run_all(each, plan, Path(RESULTS.value)):
        variant = row["settings"]["flags"].removeprefix(BASE.value).strip() or "base"
        scores = "KID {kid:.4f}   FID {fid:.1f}   coverage {coverage:.2f}   recall {recall:.2f}".format(**row)
        print(f"{variant:60}{row['steps']:8,} steps   {scores}")


if __name__ == "__main__":
    app.run(main)
