"""Whether a generator's textures share one grain.

    python -m experiments.grain --textures grass.png,gravel.png,brick.png --run_dir runs/textures -- --steps 700

It trains on tiles of the pictures. Flags after `--` go to `train`.
"""

import numpy as np
from absl import app, flags
from PIL import Image
from scipy import ndimage

import ratio_gan as rg
from ratio_gan.audits import views
from ratio_gan.cli.flags import parse
from ratio_gan.runs.settings import Settings

TEXTURES = flags.DEFINE_list("textures", None, "Pictures of at least 64 px a side.", required=True)
RUN_DIR = flags.DEFINE_string("run_dir", None, "As for train.", required=True)
SIDE, TILES, COMPARED = 64, 400, 100


def tiles(path: str, random: np.random.RandomState) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(Image.open(path).convert("L")), (SIDE, SIDE))
    return windows[tuple(random.randint(count, size=TILES) for count in windows.shape[:2])][..., None]


def shared_grain(images: np.ndarray) -> float:
    """The mean size of the correlation between two images' fine detail: what a blur of 1 px removes."""
    grey = images.astype(float).mean(axis=3)
    detail = (grey - ndimage.gaussian_filter(grey, (0, 1, 1))).reshape(len(images), -1)
    return float(np.abs(np.corrcoef(detail)[np.triu_indices(len(images), 1)]).mean())


def main(arguments: list[str]) -> None:
    random = np.random.RandomState(0)
    each = [tiles(path, random) for path in TEXTURES.value]
    given = parse(Settings, ["--data=-", f"--run_dir={RUN_DIR.value}", "--eval_samples=0", *arguments[1:]])
    gan = rg.train(**given | {"data": np.concatenate(each)})
    made = gan.stored(gan.inputs(len(each) * COMPARED, 0))
    # Samples of different textures would hardly correlate in any case, so each goes with the one that it resembles.
    centres = [views.texture(real).places.mean(axis=0) for real in each]
    kinds = np.square(views.texture(made).places[:, None] - centres).sum(axis=2).argmin(axis=1)
    for kind, (path, real) in enumerate(zip(TEXTURES.value, each, strict=True)):
        found = f"{shared_grain(made[kinds == kind]):.3f}" if np.sum(kinds == kind) > 1 else "too few to tell"
        print(f"{path}: real {shared_grain(real[:COMPARED]):.3f}, {np.sum(kinds == kind)} samples {found}")


if __name__ == "__main__":
    app.run(main)
