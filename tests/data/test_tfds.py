"""The real tensorflow-datasets, with a loopback server in place of each data set's host."""

import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.image_classification import cars196, mnist

import ratio_gan as rg
from tests.data.test_arrays import idx
from tests.server import serving


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    # TFDS reads its environment variable at import, so setting that would leave stand-ins among the user's real data.
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    assert tfds.builder("mnist").data_dir.startswith(str(tmp_path))


def test_mnist_is_downloaded_prepared_and_read(monkeypatch):
    images, labels = (
        np.random.RandomState(0).randint(0, 256, (12, 28, 28), np.uint8),
        np.arange(12, dtype=np.uint8) % 10,
    )
    pages = {}
    for split in ("train", "t10k"):
        pages[f"/{split}-images-idx3-ubyte.gz"] = gzip.compress(idx(images))
        pages[f"/{split}-labels-idx1-ubyte.gz"] = gzip.compress(idx(labels))
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 12)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 5)
    with serving(pages) as url:
        monkeypatch.setattr(mnist.MNIST, "URL", f"{url}/")
        dataset = rg.data.read("tfds:mnist")
    pairs = {(image.tobytes(), label) for image, label in zip(dataset.samples, dataset.labels, strict=True)}
    assert pairs == {(image.tobytes(), label) for image, label in zip(images, labels, strict=True)}
    assert rg.data.load("tfds:mnist@test", 32).shape == (5, 32, 32, 1)
    with pytest.raises(rg.errors.InputError, match="Unknown split"):
        rg.data.load("tfds:mnist@tset")


@pytest.mark.parametrize("answer", [None, b"<html>Quota exceeded</html>", gzip.compress(bytes(range(256)) * 99)[:200]])
def test_a_broken_host_says_what_to_fetch(answer, monkeypatch):
    names = ("cars_train.tgz", "cars_test.tgz", "extra.tgz", "cars_test_annos_withlabels.mat")
    with serving({f"/{name}": answer for name in names}) as url:
        monkeypatch.setattr(cars196, "_URL", f"{url}/")
        monkeypatch.setattr(cars196, "_EXTRA_URL", f"{url}/extra.tgz")
        with pytest.raises(rg.errors.InputError, match=r"Fetch cars_train\.tgz.*give its path"):
            rg.data.load("tfds:cars196")
    # TFDS's other download threads may still write to the attempt's scratch folder, which is never read again.
    found = [Path(folder, name) for folder, _, names in os.walk("tfds") for name in names]
    assert all(path.as_posix().startswith("tfds/downloads/tmp") for path in found)


@pytest.mark.parametrize(("name", "shape"), [("celeb_a", (218, 178)), ("cars196", (240, 360)), ("cifar10", (32, 32))])
def test_the_paper_s_sets_equal_their_local_copies(name, shape, monkeypatch):
    """The real builder's features and records, around one JPEG of ours."""
    Path("local").mkdir()
    Image.fromarray(np.random.RandomState(0).randint(0, 256, (*shape, 3), np.uint8)).save("local/1.jpg")
    builder = tfds.builder_cls(name)

    def blank(feature):
        if isinstance(feature, tfds.features.BBoxFeature):
            return tfds.features.BBox(0.0, 0.0, 1.0, 1.0)
        if isinstance(feature, tfds.features.FeaturesDict):
            return {key: blank(part) for key, part in feature.items()}
        return "" if isinstance(feature, tfds.features.Text) else feature.np_dtype(0)

    def splits(self, manager):
        return {"train": iter([(0, {**blank(self.info.features), "image": "local/1.jpg"})])}

    monkeypatch.setattr(builder, "_split_generators", splits)
    images = rg.data.load(f"tfds:{name}", 32)
    np.testing.assert_array_equal(images, rg.data.load("local", 32))
    np.testing.assert_array_equal(images, rg.data.load(shutil.make_archive("local", "zip", "local"), 32))
    top, left = ((side - min(shape)) // 2 for side in shape)
    square = np.asarray(Image.open("local/1.jpg"))[top : top + min(shape), left : left + min(shape)]
    np.testing.assert_allclose(rg.data.load(f"tfds:{name}", min(shape))[0], square, atol=1)


def test_names_that_a_builder_learns_as_it_prepares(monkeypatch):
    Image.new("RGB", (32, 32)).save("1.png")
    names = ["airplane", *"bcdefghij"]

    def splits(self, manager):
        self.info.features["label"].names = names  # as the real one does, from its download
        return {"train": iter([(0, {"id": "", "label": 0, "image": "1.png"})])}

    monkeypatch.setattr(tfds.builder_cls("cifar10"), "_split_generators", splits)
    assert [rg.data.read("tfds:cifar10").class_names for _ in range(2)] == [names, names]


def test_a_misspelt_name():
    with pytest.raises(rg.errors.InputError, match="Did you mean 'cifar10'"):
        rg.data.load("tfds:cifar1O")
