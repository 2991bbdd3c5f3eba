"""Images and labels as data sets are published: in Parquet, beside a metadata file, or as a WebDataset."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import ratio_gan as rg
from ratio_gan.data import labels
from ratio_gan.errors import InputError

IMAGES = np.random.RandomState(0).randint(0, 256, (6, 8, 8, 3), np.uint8)
NAMES = ["cat", "dog", "cat", "bird", "dog", "cat"]


def png(image):
    Image.fromarray(image).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def check(source, names=NAMES):
    data = rg.data.read(source)
    assert np.array_equal(data.samples, IMAGES) and [data.class_names[label] for label in data.labels] == names
    return data


def write_parquet(path, rows, numbers=None):
    order = ["dog", "cat", "bird"]
    features = {"image": {"_type": "Image"}, "label": {"names": order, "_type": "ClassLabel"}}
    columns = {"image": [{"bytes": png(image), "path": None} for image in IMAGES[rows]]}
    columns["label"] = numbers or [order.index(name) for name in NAMES[rows]]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})}), path)


def test_parquet_in_one_file_or_in_shards(cli):
    write_parquet("all.parquet", slice(None))
    check("all.parquet")
    assert "6 colour images of 8×8 px in 3 classes" in cli("inspect --data all.parquet")
    write_parquet("hub/data/test-00000-of-00001.parquet", slice(2))
    write_parquet("hub/data/train-00000-of-00001.parquet", slice(2, None))
    assert "test, train are splits" in " ".join(check("hub").decisions)
    Path("hub/teaser.png").write_bytes(png(IMAGES[0]))
    write_parquet("hub/.cache/old.parquet", slice(2))
    check("hub")
    Path("hub/data/train-00001.parquet").write_bytes(Path("all.parquet").read_bytes()[:-50])
    with pytest.raises(InputError, match=r"train-00001\.parquet is damaged"):
        rg.data.read("hub")
    write_parquet("hidden.parquet", slice(None), [-1] * 6)
    assert rg.data.read("hidden.parquet").labels is None


def test_a_parquet_row_without_a_file_is_named():
    pq.write_table(
        pa.table({"image": [{"bytes": png(IMAGES[0]), "path": None}, {"bytes": None, "path": "a"}]}), "a.parquet"
    )
    with pytest.raises(InputError, match="row 000000001: the row holds no file"):
        rg.data.read("a.parquet")


@pytest.mark.parametrize("record", ["metadata.csv", "metadata.jsonl"])
def test_labels_in_a_metadata_file(record):
    Path("photos/all").mkdir(parents=True)
    for index, image in enumerate(IMAGES):
        Path(f"photos/all/{index}.png").write_bytes(png(image))

    def describe(names):
        rows = [{"file_name": f"./all/{index}.png", "Label": name} for index, name in enumerate(names)][::-1]
        table = ["\ufefffile_name,Label", *(",".join(row.values()) for row in rows)]
        Path("photos", record).write_text("\r\n".join(table if record.endswith("csv") else map(json.dumps, rows)))

    describe(NAMES)
    check("photos")
    describe(NAMES[::-1])
    check("photos", NAMES[::-1])
    Path("photos", record).write_text("filename,label\nall/0.png,cat\n")
    assert "gives no classes" in rg.data.read("photos").decisions[0]
    describe(NAMES[:5])
    assert f"{record} does not give every image one" in rg.data.read("photos").decisions[0]


def test_a_metadata_file_as_a_spreadsheet_saves_it():
    assert labels.of_metadata("metadata.csv", b"File_Name ; Label\r\na.png;big, red\r\n") == {"a.png": "big, red"}


def test_folders_outrank_a_metadata_file():
    for index, image in enumerate(IMAGES):
        (folder := Path("photos", "aaabbb"[index])).mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.png").write_bytes(png(image))
    Path("photos/metadata.csv").write_text("file_name,label\na/0.png,cat\n")
    assert "not those of metadata.csv" in check("photos", list("aaabbb")).decisions[0]


@pytest.mark.parametrize(("ending", "text"), [("cls", "{}\n"), ("json", '{{"label": "{}"}}')])
@pytest.mark.parametrize("order", [1, -1])
def test_a_webdataset(ending, text, order):
    Path("shards").mkdir()
    for shard, rows in enumerate(np.split(np.arange(6), 2)):
        with tarfile.open(f"shards/part-{shard:03}.tar", "w") as archive:
            for key, row in enumerate(rows):
                for end, content in [("png", png(IMAGES[row])), (ending, text.format(NAMES[row]).encode())][::order]:
                    (info := tarfile.TarInfo(f"{shard}/{key:04}.{end}")).size = len(content)
                    archive.addfile(info, io.BytesIO(content))
    check("shards")
    assert rg.data.read("shards/part-000.tar").class_names == ["cat", "dog"]
