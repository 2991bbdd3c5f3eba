import gzip
import itertools
import struct
from pathlib import Path

import numpy as np
import pytest

import ratio_gan as rg

PIXELS = np.random.RandomState(0).randint(0, 256, (6, 8, 9), np.uint8)


def idx(values):
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


def test_fashion_mini():
    dataset = rg.data.read("fashion-mini")
    assert (dataset.samples.shape, dataset.samples.dtype) == ((10_000, 28, 28, 1), np.uint8)
    assert np.bincount(dataset.labels).tolist() == [1000] * 10
    assert [dataset.class_names[label] for label in dataset.labels[:3]] == ["Ankle boot", "Pullover", "Trouser"]


def test_every_array_format_gives_the_same_images():
    labels = np.array([3, 3, 7, 7, 3, 7], np.uint8)
    np.save("a.npy", PIXELS)
    np.savez("one.npz", PIXELS)
    np.savez("keras.npz", x_test=PIXELS[::-1], x_train=PIXELS, y_train=labels)
    for ending, encode in (("", bytes), (".gz", gzip.compress)):
        Path(f"t-images-idx3-ubyte{ending}").write_bytes(encode(idx(PIXELS)))
        Path(f"t-labels-idx1-ubyte{ending}").write_bytes(encode(idx(labels)))
    for name in ("a.npy", "one.npz", "keras.npz", "t-images-idx3-ubyte", "t-images-idx3-ubyte.gz"):
        dataset = rg.data.read(name)
        np.testing.assert_array_equal(dataset.samples, PIXELS[..., None])
        assert name in ("a.npy", "one.npz") or dataset.labels.tolist() == [0, 0, 1, 1, 0, 1]
    np.testing.assert_array_equal(rg.data.load("keras.npz/x_test")[::-1, ..., 0], PIXELS)


def test_tables_keep_their_values():
    np.save("table.npy", np.array([[1, 200], [3, 4]], np.uint8))
    assert rg.data.load("table.npy").tolist() == [[1.0, 200.0], [3.0, 4.0]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (PIXELS.astype(np.float32), "floats in"),
        (np.zeros((5, 3, 8, 8)), "channels last"),
        (np.zeros((8, 8, 3), np.uint8), "channels last"),
        (np.zeros((0, 2)), "no samples"),
        (np.array([[1.0], [np.nan]]), "Sample 1"),
        (np.array([["a"]]), "real numbers"),
        (np.array([{}]), "not a plain array"),
    ],
)
def test_bad_arrays_are_named(values, message):
    np.save("bad.npy", values)
    with pytest.raises(rg.errors.InputError, match=f"bad.npy.*{message}"):
        rg.data.load("bad.npy")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a-idx3-ubyte", "a-idx3-ubyte.gz"])
def test_damaged_files_are_named(name):
    np.save("a.npy", PIXELS)
    np.savez("a.npz", PIXELS)
    Path("a-idx3-ubyte").write_bytes(idx(PIXELS))
    Path("a-idx3-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS)))
    for content in (Path(name).read_bytes()[:-30], b"", b"<html>Not found</html>"):
        Path(name).write_bytes(content)
        with pytest.raises(rg.errors.InputError, match=f"{name} is damaged"):
            rg.data.load(name)


def test_an_ambiguous_npz_and_a_misspelt_name_say_what_there_is():
    np.savez("two.npz", cats=PIXELS, dogs=PIXELS)
    for source, message in [
        ("two.npz", "cats, dogs"),
        ("tow.npz", "'two.npz'"),
        ("fashion_mini", "mean 'fashion-mini'"),
    ]:
        with pytest.raises(rg.errors.InputError, match=message):
            rg.data.load(source)


@pytest.mark.parametrize(("count", "size"), [(10, 4), (3, 8), (8, 8)])
def test_batches_cover_each_pass_and_can_seek(count, size):
    batches = rg.data.batches(np.arange(count)[:, None], size, seed=1)
    stream = np.array(list(itertools.islice(batches, 3 * count)))
    passes = stream.reshape(-1, count)
    assert (np.sort(passes) == np.arange(count)).all() and len(np.unique(passes, axis=0)) > 1
    for start in range(len(stream)):
        np.testing.assert_array_equal(next(batches.starting_at(start)).values, stream[start])
