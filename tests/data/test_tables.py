import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ratio_gan as rg
from ratio_gan.data.tables import files as tables
from ratio_gan.errors import InputError

CLEAN = "age,income\n31,1.5\n45,-2.25\n27,300\n"
NUMBERS = [[31, 1.5], [45, -2.25], [27, 300]]


def read(text, name="t.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    table = tables.TableFile(name)
    return np.concatenate([rows for _, rows in table.numbers([table.find("age"), table.find("income")])]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,\n"),
        "Survey of 2020\n\n" + CLEAN,
        "Survey of 2020,\n,\n" + CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        'age,income\n31,"1,5"\n45,"-2,25"\n27,300\n',
        "Income,AGE\n1.5,31\n-2.25,45\n3e2,27",
    ],
)
def test_files_as_people_save_them(text):
    assert read(text) == NUMBERS


@pytest.mark.parametrize("name", ["a[1].csv", "*.csv", "it's; --.csv", "age=9/t.csv"])
def test_a_path_is_only_a_path(name):
    Path("a1.csv").write_text("age,income\n0,0\n")
    assert read(CLEAN, name) == NUMBERS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-2.25", ""), "row 2 of column 'income' is empty"),
        (CLEAN.replace("27", "old"), "row 3 of column 'age' holds 'old'"),
        (CLEAN.replace("27", "1e999"), "row 3 of column 'age' holds 'inf'"),
        ("age;income\n31;1,500\n45;2,250\n", "row 1 of column 'income' holds '1,500', whose marks"),
        ("age;income\n31;1,5\n45;2.250\n", "row 2 of column 'income' holds '2.250', whose marks"),
        ("age,income,age\n1,2,3\n", "2 columns named 'age'"),
        ("age,income\n", "no rows"),
        ("", "no rows"),
        (CLEAN + "  \n1,2\n", "a line of spaces"),
        (CLEAN + "1,234,5\n1,2\n", "too many or too few"),
        (CLEAN + "1,2\r\n3,4\n", "mixed line endings"),
        ("Title\n\nage;income\n1,5;2,5\n3,5;4,5\n", "Look for a title"),
        (CLEAN + "1,2\n" * 30_000 + "1,234,5\n", "Line: 30005"),
        ("age,income,né\n1,2,3\n".encode("latin-1"), "Save it as .CSV UTF-8"),
        ("age,income,town\n1,2,Zürich\n".encode("cp1252"), "Save it as .CSV UTF-8"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_fit_and_apply_from_the_command_line(cli, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_ROWS", 700)
    random, name = np.random.RandomState(0), 'x"; DROP'
    pd.DataFrame({name: random.randn(3000) + 1}).to_parquet("top.parquet", index=False)
    bottom = pd.DataFrame({"zip": "007", name: random.randn(3000), "note": 'a, "b"\nc', "w": 2.0, "row": range(3000)})
    bottom.to_csv("bottom.csv", index=False)
    line = "fit-ratio --numerator top.parquet --denominator bottom.csv --out model --weight_column w"
    assert "row 1 of column 'note'" in cli(line, status=2)
    report = json.loads(cli(f"{line} --columns '{name}' --json"))
    assert report["kl"] == pytest.approx(0.5, abs=3 * report["kl_error"])
    expected = rg.load("model").log_ratio(bottom)

    assert "guess" not in cli("apply-ratio --model model --data bottom.csv --out out.csv")
    before, after = (list(csv.reader(Path(file).read_text().splitlines(True))) for file in ("bottom.csv", "out.csv"))
    before[0][0] = "\ufeffzip"
    assert [row[:-2] for row in after] == before and after[0][-2:] == ["log_ratio", "ratio"]
    assert np.array([row[-2:] for row in after[1:]], float) == pytest.approx(np.c_[expected, np.exp(expected)])

    typed = pa.table({name: bottom[name], "when": pa.array(range(3000), pa.timestamp("ms", "Asia/Tokyo"))})
    pq.write_table(typed, "typed.parquet")
    cli("apply-ratio --model model --data typed.parquet --out out.parquet")
    assert pq.read_table("out.parquet").select([0, 1]).equals(typed)

    np.save("x.npy", bottom[name])
    cli("apply-ratio --model model --data x.npy --out out.npy")
    assert np.array_equal(np.load("out.npy")[:, :2], np.c_[bottom[name], expected])

    np.save("coded.npy", np.r_[-99, np.zeros(1000), 999, 5])
    said = cli("apply-ratio --model model --data coded.npy --out out.npy")
    assert "a guess in 2 of them" in said and "in row 1, 1002." in said

    kept = Path("out.csv").read_bytes()
    bottom.assign(**{name: [*bottom[name][:-1], "?"]}).to_csv("late.csv", index=False)
    assert "row 3,000" in cli("apply-ratio --model model --data late.csv --out out.csv --overwrite", status=2)
    assert "already has" in cli("apply-ratio --model model --data out.csv --out again.csv", status=2)
    assert "is an input" in cli("apply-ratio --model model --data late.csv --out late.csv", status=2)
    assert Path("out.csv").read_bytes() == kept


def test_a_row_number_is_not_taken_for_a_measurement(cli):
    pd.DataFrame({"id": range(20), "x": 1.0}).to_csv("t.csv")
    assert "'id' of t.csv only counts the rows" in cli("fit-ratio --numerator t.csv --denominator t.csv --out m", 2)
