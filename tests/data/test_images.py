import io
import os
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

import ratio_gan as rg
from ratio_gan import limits, pictures
from ratio_gan.data.images import folders

NOISE = np.random.RandomState(0).randint(0, 256, (16, 16, 3), np.uint8)


def save(name, image, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(name, **options)


def flat(colour, mode="RGB", size=(16, 16)):
    return Image.new(mode, size, colour)


def test_every_colour_mode_in_one_folder():
    palette = flat(1, "P")
    palette.putpalette([0, 0, 0, 10, 200, 30])
    cases = [
        (flat((9, 8, 7)), "png", {}, (9, 8, 7)),
        (flat(70, "L"), "png", {}, (70, 70, 70)),
        (flat((0, 51), "LA"), "png", {}, (204, 204, 204)),
        (palette, "png", {}, (10, 200, 30)),
        (palette, "png", {"transparency": 1}, (255, 255, 255)),
        (flat((255, 0, 0, 51), "RGBA"), "png", {}, (255, 204, 204)),
        (flat((255, 0, 0, 0), "CMYK"), "jpg", {}, (0, 255, 255)),
        (flat(1, "1"), "bmp", {}, (255, 255, 255)),
        (flat(1000, "I;16"), "png", {"transparency": 1000}, (255, 255, 255)),
        (flat(0.2, "F"), "tif", {}, (51, 51, 51)),
    ]
    for index, (image, ending, options, _) in enumerate(cases):
        save(f"photos/{index}.{ending}", image, **options)
    dataset = rg.data.read("photos", background="white")
    for images in (dataset.samples, pictures.over(rg.data.load("photos"))):
        np.testing.assert_allclose(images.mean((1, 2)), [case[-1] for case in cases], atol=1)
    assert dataset.notes["transparency over white"] == 4 and dataset.notes["CMYK to RGB"] == 1


def test_a_colour_profile_is_applied():
    # sRGB with its red and blue primaries exchanged.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    save("photos/a.png", flat((200, 100, 0)), icc_profile=profile)
    save("photos/b.png", flat((200, 100, 0)), icc_profile=b"broken")
    np.testing.assert_allclose(rg.data.load("photos")[:, 0, 0], [(0, 100, 200), (200, 100, 0)], atol=2)


@pytest.mark.parametrize("ending", ["png", "jpg", "webp", "tif"])
def test_exif_orientations_are_upright_before_cropping(ending):
    upright = np.kron(np.arange(8).reshape(4, 2) * 30, np.ones((16, 16))).astype(np.uint8)
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [upright.T, np.rot90(upright), upright[::-1, ::-1].T, np.rot90(upright, -1)]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        save(f"photos/{orientation}.{ending}", np.ascontiguousarray(pixels), exif=exif, lossless=True)
    np.testing.assert_allclose(rg.data.load("photos")[..., 0], [upright] * 8, atol=2)
    np.testing.assert_allclose(rg.data.load("photos", 32)[..., 0], [upright[16:48]] * 8, atol=2)


def test_a_16_bit_ramp_stays_a_ramp():
    save("photos/ramp.png", np.tile(np.arange(0, 256, 2, np.uint16) * 257, (4, 1)))
    assert rg.data.load("photos")[0, 0].tolist() == [[value] for value in range(0, 256, 2)]


@pytest.mark.parametrize("ending", ["png", "jpg", "gif"])
def test_a_shrunk_checkerboard_is_grey(ending):
    save(f"photos/board.{ending}", (np.indices((256, 256)).sum(0) % 2 * 255).astype(np.uint8))
    np.testing.assert_allclose(rg.data.load("photos", 32), 127.5, atol=3)


@pytest.fixture
def messy():
    """Four images whose grey levels rise in the order of their names, among clutter."""
    save("photos/cats/2020/b.JPG", flat(50, "L", (40, 30)))
    save("photos/cats/a.jpeg", flat(100, "L", (200, 300)))
    save("photos/dögs/webp.jpg", flat(150, "L"), format="WEBP", lossless=True)
    save("photos/dögs/犬.png", flat(200, "L"))
    Path("photos/__MACOSX").mkdir()
    for name in (".DS_Store", "cats/._a.jpeg", "__MACOSX/a.jpg", "Thumbs.db", "README.txt"):
        Path("photos", name).write_text("clutter")


def pack(name, order=sorted):
    paths = order(path for path in Path("photos").rglob("*") if path.is_file())
    with (
        zipfile.ZipFile(name, "w")
        if name.endswith("zip")
        else tarfile.open(name, f"w:{name.partition('tar')[2][1:]}") as archive
    ):
        for path in paths:
            (archive.write if name.endswith("zip") else archive.add)(path)


@pytest.mark.parametrize("source", ["photos", "a.zip", "a.tar", "a.tar.gz", "a.tar.xz"])
def test_a_messy_folder_and_its_archives(source, messy):
    if source != "photos":
        pack(source, lambda paths: sorted(paths, reverse=True))
        assert rg.data.load(f"{source}/photos/dögs").shape == (2, 16, 16, 1)
    dataset = rg.data.read(source)
    assert str(dataset) == "4 grey images of 64×64 px in 2 classes" and isinstance(dataset.samples, np.memmap)
    assert dataset.samples.mean((1, 2, 3)).tolist() == [50, 100, 150, 200]
    assert (dataset.class_names, dataset.labels.tolist()) == (["cats", "dögs"], [0, 0, 1, 1])
    assert dataset.notes["passed over: .txt"] == 1 and dataset.sizes == {"16×16": 2, "30×40": 1, "300×200": 1}
    assert rg.data.load(source, "24x48").shape == (4, 24, 48, 1)


def test_an_image_beside_the_class_folders_is_named():
    for name in ("all/a/1.png", "all/b/1.png", "all/cover.png"):
        save(f"photos/{name}", NOISE)
    dataset = rg.data.read("photos")
    assert dataset.labels is None
    assert dataset.notes == {"outside the class folders, so that no image has a class: all/cover.png": 1}


def test_split_folders_are_not_classes_and_links_do_not_loop():
    for name in ("train/a/1.png", "train/b/1.png", "test/b/1.png"):
        save(f"photos/{name}", NOISE)
    Path("photos/train/a/up").symlink_to("..")
    assert rg.data.read("photos").labels.tolist() == [1, 0, 1]
    assert rg.data.read("photos/train/a/../b").labels is None


def test_every_bad_file_is_listed_and_skipping_is_asked_for():
    save("photos/good.jpg", NOISE)
    whole = Path("photos/good.jpg").read_bytes()
    bad = {"empty.png": b"", "half.jpg": whole[:-100], "page.jpg": b"<html>", "phone.heic": b"\0\0\0\x18ftypheic"}
    bad["12-bit.jpg"] = whole.replace(b"\xff\xc0\x00\x11\x08", b"\xff\xc1\x00\x11\x0c")
    for name, content in bad.items():
        Path("photos", name).write_bytes(content)
    Path("photos/link.png").symlink_to("nowhere")
    with pytest.raises(rg.errors.InputError, match="6 of the image files") as refusal:
        rg.data.load("photos")
    assert all(name in str(refusal.value) for name in (*bad, "link.png", "--skip_bad"))
    assert str(rg.data.read("photos", skip_bad=True)) == "1 colour images of 16×16 px (6 unreadable files skipped)"


def test_an_empty_folder_and_a_misspelt_one():
    Path("photos").mkdir()
    for source, message in (("photos", "no readable images in photos"), ("fotos/cats", "Did you mean 'photos'")):
        with pytest.raises(rg.errors.InputError, match=message):
            rg.data.load(source)


def test_the_cache_is_keyed_by_content(monkeypatch):
    monkeypatch.setattr(folders, "_SETTLED_NS", 0)
    save("photos/a.bmp", flat(10, "L"))
    first = rg.data.load("photos")
    Path("photos").rename("moved")
    os.utime("moved/a.bmp", (1, 1))
    assert rg.data.load("moved").filename == first.filename
    save("moved/a.bmp", flat(20, "L"))
    os.utime("moved/a.bmp", (1, 1))  # the same name, size and time
    edited = rg.data.load("moved")
    assert (edited == 20).all() and (first == 10).all()
    os.truncate(edited.filename, 200)
    assert (rg.data.load("moved") == 20).all()


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tar.gz", "a.tar.xz"])
def test_a_bad_download_is_named_and_not_cached(name):
    for index in range(30):
        save(f"photos/{index}.png", np.roll(NOISE, index))
    pack(name)
    whole = Path(name).read_bytes()
    for content in (b"<!DOCTYPE html>", b"404", whole[: len(whole) // 1024 * 512], whole[: len(whole) // 3]):
        Path(name).write_bytes(content)
        with pytest.raises(rg.errors.InputError, match=f"{name} is not a whole archive"):
            rg.data.load(name, skip_bad=True)
    assert not list(Path(os.environ["RATIO_GAN_CACHE"]).rglob("*.npy"))


def test_an_archive_s_paths_and_links_go_nowhere(tmp_path):
    save("inner/secret.png", NOISE)
    content = Path("inner/secret.png").read_bytes()
    with tarfile.open("inner/a.tar", "w") as archive:
        for name in ("../escaped.png", str(tmp_path / "absolute.png")):
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "inner/secret.png")
        archive.addfile(link)
    dataset = rg.data.read("inner/a.tar", skip_bad=True)
    assert len(dataset.samples) == 2 and list(dataset.skipped) == ["link.png"]
    assert [path.name for path in tmp_path.parent.rglob("[ea][sb][cs][ao]*.png")] == []


def test_limits_are_met_from_headers_alone():
    save("photos/huge.png", flat(0, "L"))
    content = bytearray(Path("photos/huge.png").read_bytes())
    content[16:24] = struct.pack(">II", 16_000, 16_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("photos/huge.png").write_bytes(content)
    with pytest.raises(rg.errors.InputError, match=f"huge.png: more than the limit of {limits.PIXELS:,}"):
        rg.data.load("photos")

    info = tarfile.TarInfo("a.png")
    info.size = 3 << 30
    Path("a.tar").write_bytes(info.tobuf() + bytes(1024))
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.png", b"")
        archive.filelist[0].file_size = info.size
    for name in ("a.tar", "a.zip"):
        with pytest.raises(rg.errors.InputError, match="unpacks to more than 2 GiB"):
            rg.data.load(name)
