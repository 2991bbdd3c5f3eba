"""Image data sets from TensorFlow Datasets."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import tensorflow_datasets as tfds

from ratio_gan import files
from ratio_gan.data.images.cache import Collection, Entry
from ratio_gan.data.labels import Labelling
from ratio_gan.errors import InputError, suggest, unknown

# Their hosts often answer with an error or a web page.
_BY_HAND = {
    "celeb_a": "img_align_celeba.zip from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html",
    "cars196": "cars_train.tgz from a mirror of Stanford Cars",
}


class Split(Collection):
    """`NAME`, or `NAME@SPLIT` for another split than `train`. It is downloaded and prepared if need be."""

    def __init__(self, request: str) -> None:
        super().__init__(f"tfds:{request}")
        name, _, split = request.partition("@")
        self.builder, self.split = _builder(name), split or "train"
        features = dict(self.builder.info.features.items())
        if not isinstance(features.get("image"), tfds.features.Image):
            raise InputError(f"{self.name} has no feature 'image'. Its features are {', '.join(features)}.")
        try:
            _prepare(self.builder)
        except Exception as error:  # a bad download surfaces wherever its builder first reads it
            what = _BY_HAND.get(self.builder.name, f"the images (see {self.builder.info.homepage})")
            raise InputError(
                f"{self.name} could not be downloaded and prepared ({type(error).__name__}: {str(error)[:200]}). "
                f"Fetch {what}, put it anywhere, and give its path as the data."
            ) from error
        # Only now, since some builders learn the names as they prepare.
        self.class_names = getattr(dict(self.builder.info.features.items()).get("label"), "names", [])
        if self.split.partition("[")[0] not in self.builder.info.splits:
            raise unknown(f"split of {name}", self.split, self.builder.info.splits)

    def digest(self) -> str:
        return files.file_digest(self.builder.data_path / "dataset_info.json") + self.split

    def entries(self) -> Iterator[Entry]:
        # Pillow decodes them, so that the pixels equal those of the same files in a folder.
        examples = self.builder.as_dataset(self.split, decoders={"image": tfds.decode.SkipDecoding()})
        for index, example in enumerate(tfds.as_numpy(examples)):
            yield Entry(f"{index:012}", example["image"], str(example["label"]) if self.class_names else "")

    def classes(self, groups: Sequence[str]) -> Labelling:
        if not self.class_names or "-1" in groups:  # -1 marks a hidden label
            return Labelling()
        return Labelling(self.class_names, [int(group) for group in groups])


def _prepare(builder: tfds.core.DatasetBuilder) -> None:
    if builder.is_prepared():
        return
    # TFDS would keep a bad download and use it again, so downloads go to a folder that is then deleted.
    downloads = Path(builder.data_dir_root, "downloads")
    downloads.mkdir(parents=True, exist_ok=True)
    config = tfds.download.DownloadConfig(manual_dir=downloads / "manual")
    with tempfile.TemporaryDirectory(dir=downloads) as scratch, contextlib.redirect_stdout(sys.stderr):
        builder.download_and_prepare(download_dir=scratch, download_config=config)


def _builder(name: str) -> tfds.core.DatasetBuilder:
    known = tfds.list_builders(with_community_datasets=False)
    try:
        return tfds.builder(name)
    except (ValueError, AssertionError) as error:
        raise InputError(f"TensorFlow Datasets has no data set {name!r}.{suggest(name, known)}") from error
