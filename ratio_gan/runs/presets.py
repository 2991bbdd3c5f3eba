"""The settings that are not given. experiments/ablation.py measures the choices for images."""

from collections.abc import Mapping, Sequence
from typing import Any

from ratio_gan.data.samples import is_image
from ratio_gan.runs.settings import Settings

PAPER_SIDE = 32
FEW_IMAGES, SMALL_SIDE = 10_000, 32


def resolve(given: Mapping[str, Any], shape: Sequence[int]) -> Settings:
    """The given settings, with the rest from their preset for data of this shape, (count, *one sample's)."""
    return Settings(**{**(_paper if given.get("preset") == "paper" else _default)(*shape), **given})


def _default(count: int, *shape: int) -> dict[str, Any]:
    if not is_image(shape):
        return {"steps": 10_000, "width": 128, "latent_dim": max(2, shape[0]), "batch_size": 256, "learning_rate": 1e-3}
    values: dict[str, Any] = {"augment": "adaptive"} if count < FEW_IMAGES else {}
    if shape[2] == 3 or max(shape[:2]) > SMALL_SIDE:
        values |= {"steps": 30_000, "width": 32, "learning_rate": 1e-3, "penalty_weight": 0.003, "eval_every": 10_000}
    if max(shape[:2]) > SMALL_SIDE:
        values |= {"network": "resnet", "width": 24}
    return values


def _paper(count: int, *shape: int) -> dict[str, Any]:
    is_mnist = shape == (28, 28, 1)
    return {
        "steps": 180_000,
        "loss": "A1a",
        "generator_objective": "minimax",
        "penalty_weight": 10.0,
        "width": 64,
        "batch_norm": False,
        "latent_dim": 64 if is_mnist else 128,
        "batch_size": 50 if is_mnist else 128,
        "learning_rate": 1e-4,
        "beta_1": 0.5,
        "beta_2": 0.9,
        "average_decay": 0.0,
        "preview_every": 5000,
    }
