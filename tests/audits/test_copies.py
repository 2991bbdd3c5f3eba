import functools
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ratio_gan as rg
from ratio_gan.audits import novel
from ratio_gan.audits.copying import Originals
from ratio_gan.errors import CopyingWarning, InputError
from ratio_gan.samples import Batch
from ratio_gan.sampling import Sampler


@functools.cache
def clothes():
    images = rg.data.load("fashion-mini")
    return Originals(images[:3000], rg.spaces.Pixels((28, 28, 1))), images[3000:]


def zoomed(image):
    return np.asarray(Image.fromarray(image[..., 0]).resize((28, 28), box=(1.7, 1.7, 26.3, 26.3)))[..., None]


DISGUISES = {
    "exact": lambda image: image,
    "shifted": lambda image: np.roll(image, (4, -3), (0, 1)),
    "zoomed": zoomed,
    "mirrored": lambda image: image[:, ::-1],
    "dimmed": lambda image: (0.6 * image + 20).astype(np.uint8),
    "mirrored and shifted": lambda image: np.roll(image[:, ::-1], 3, 1),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_disguised_copies_are_found_with_their_originals(name):
    originals, _ = clothes()
    matches = originals.match(np.array([DISGUISES[name](image) for image in originals.data[:60]]))
    assert matches.share >= 0.9 and np.array_equal(matches.nearest[matches.copies], matches.copies)


def test_unseen_images_pass_and_a_few_copies_among_them_do_not():
    originals, unseen = clothes()
    honest = originals.match(unseen[:1000])
    assert honest.share <= 0.01 and not honest.is_copying and 0.9 < honest.closeness < 1.1
    planted = originals.match(np.concatenate([originals.data[:15], unseen[:285]]))
    assert set(planted.copies[:15]) == set(range(15)) and planted.is_copying


def test_a_dimmed_sprite_is_found():
    grey = clothes()[0].data[:200]
    sprites = np.concatenate([grey] * 3 + [255 * (grey > 0).astype(np.uint8)], axis=3)
    dimmed = np.rint(sprites[:40] * [0.6, 0.6, 0.6, 1]).astype(np.uint8)
    assert Originals(sprites, rg.spaces.of(sprites)).match(dimmed).share == 1


def test_twins_in_the_data_hide_no_copies():
    images = clothes()[0].data[:100]
    thrice = np.concatenate([images, images[:, :, ::-1], images])
    assert Originals(thrice, rg.spaces.of(images)).match(np.roll(images, 2, 1)).share >= 0.9


@pytest.mark.parametrize("shape", [(8, 40, 1), (50, 36, 4)])
@pytest.mark.parametrize("count", [1, 3])
def test_any_few_images_can_be_searched(shape, count):
    images = np.random.RandomState(0).randint(0, 256, (count, *shape), np.uint8)
    assert Originals(images, rg.spaces.Pixels(shape)).match(images).share == 1


@pytest.mark.parametrize("shape", [(4, 4, 1), (2, 64, 3), (8, 8, 1)])
def test_tiny_images_are_not_all_copies(shape):
    real, fresh = np.random.RandomState(0).randint(0, 256, (2, 100, *shape), np.uint8)
    matches = Originals(real, rg.spaces.Pixels(shape)).match(np.concatenate([real[:10], fresh]))
    assert 10 <= len(matches.copies) <= 14
    assert "cannot be told" in str(Originals(real[:1, :2], rg.spaces.Pixels((2, *shape[1:]))).match(fresh[:, :2]))


def test_numbers_are_searched_too_unless_they_repeat_themselves():
    real, fresh = np.random.RandomState(0).randn(2, 1000, 5)
    matches = Originals(real, rg.spaces.of(real)).match(np.concatenate([real[:20], fresh]))
    assert set(matches.copies[:20]) == set(range(20)) and len(matches.copies) < 30
    counts = Originals(real.round()[:, :2], rg.spaces.Numbers((2,))).match(fresh.round()[:, :2])
    assert not counts.is_copying and "cannot be told" in str(counts)


def test_an_audit_counts_copies_in_its_verdict():
    real, unseen = clothes()[0].data[:200], clothes()[1][:120]
    audit = rg.audit(np.concatenate([real[:80], unseen]), real, rg.Critic(200, 1))
    assert 80 <= len(audit.copies) <= 83 and np.array_equal(
        audit.generated[audit.copies[:80]], audit.nearest[audit.copies[:80]]
    )
    audit.save("audit")
    record = json.loads(Path("audit/audit.json").read_bytes())
    assert (
        record["copies"] == audit.copies.tolist() and "look better" in record["verdict"] and "look better" in str(audit)
    )


class Forger(Sampler):
    """Draws one of its images, by the noise."""

    latent_shape, step, space = (1,), 1, rg.spaces.Pixels((28, 28, 1))

    def __init__(self, images):
        self.images = images

    def generate(self, latent):
        return self.images[(1e4 * np.abs(Batch.of(latent).values[:, 0])).astype(int) % len(self.images)]


def test_novel_samples_are_the_seeds_own_without_the_copies():
    originals, unseen = clothes()
    model = Forger(np.concatenate([originals.data[:20], unseen[:20]]))
    rows = novel.places(model, originals, 30, 7, None)
    is_fresh = [(image == unseen[:20]).all(axis=(1, 2, 3)).any() for image in model.sample(200, 7)]
    assert np.array_equal(rows, np.flatnonzero(is_fresh)[:30])
    with pytest.raises(InputError, match="Only 0 of"):
        novel.places(Forger(originals.data[:5]), originals, 2, 0, None)


def test_a_run_on_few_images_checks_itself_and_sample_leaves_its_copies_out(cli):
    """With a rate of 0 the generator stays as it is, so some of its own samples can be its data."""
    settings = {
        "steps": 1,
        "learning_rate": 0.0,
        "eval_samples": 0,
        "width": 4,
        "latent_dim": 2,
        "precision": "float32",
    }

    def networks(shape, latent_dim):
        pair = rg.networks.dcgan(shape, latent_dim, 4)
        pair[0].set_weights([6 * weight for weight in pair[0].get_weights()])
        return pair

    gan = rg.train(data=clothes()[1][:8], run_dir="first", network=networks, **settings | {"width": None})
    np.save("own.npy", gan.stored(gan.inputs(3, 0)))
    with pytest.warns(CopyingWarning, match="sample --novel"):
        rg.train(data="own.npy", run_dir="run", network=networks, **settings | {"width": None})
    assert "Left out" in cli("sample --model run --novel --count 4 --out pictures")
    numbers = sorted(int(path.stem) for path in Path("pictures").iterdir())
    assert len(numbers) == 4 and numbers[0] >= 3
    np.save("other.npy", clothes()[1][:20])
    assert json.loads(cli("audit --model run --data other.npy --count 200 --steps 1 --json"))["copies"]
    assert "All of these" in cli("sample --model run --novel --seeds 0:0-2", status=2)
