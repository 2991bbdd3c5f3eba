"""Compares `inception-2015:FILE` with pytorch-fid's own network, with the same weights in both.

    pip install pytorch-fid
    python tools/compare_pytorch_fid.py [pt_inception-2015-12-05-6726825d.pth]

Without a file the weights are random, and are saved in each of PyTorch's two formats.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from pytorch_fid import inception

import ratio_gan as rg

TOLERANCE = 1e-3
SHAPES = ((32, 32, 3), (28, 28, 1), (64, 48, 3), (400, 400, 3))


def random_weights() -> dict[str, torch.Tensor]:
    """Of a scale that keeps the signal alive through all the layers."""
    torch.manual_seed(0)
    weights = inception._inception_v3(num_classes=1008, aux_logits=False, weights=None).state_dict()
    for name, value in weights.items():
        if value.ndim == 4:
            torch.nn.init.kaiming_normal_(value)
        elif value.ndim:
            value.uniform_(*((0.8, 1.2) if name.endswith(("bn.weight", "running_var")) else (-0.1, 0.1)))
    return weights


def their_features(weights: dict[str, torch.Tensor], images: np.ndarray) -> np.ndarray:
    with mock.patch.object(inception, "load_state_dict_from_url", return_value=weights), torch.no_grad():
        pixels = torch.tensor(images / 255, dtype=torch.float32).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)
        return inception.InceptionV3().eval()(pixels)[0].flatten(1).numpy()


def compare(path: Path) -> None:
    weights, network = torch.load(path, weights_only=True), rg.metrics.feature_network(f"inception-2015:{path}")
    for shape in SHAPES:
        images = np.random.RandomState(0).randint(0, 256, (2, *shape), np.uint8)
        ours, theirs = network(images), their_features(weights, images)
        print(f"{path.name}, {shape}: features up to {theirs.max():.1f} differ by {np.abs(ours - theirs).max():.1e}")
        np.testing.assert_allclose(ours, theirs, atol=TOLERANCE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(name) for name in sys.argv[1:]]
        for is_zip in () if paths else (False, True):
            paths.append(Path(scratch, "zipped.pth" if is_zip else "older.pth"))
            torch.save(random_weights(), paths[-1], _use_new_zipfile_serialization=is_zip)
        for path in paths:
            compare(path)
