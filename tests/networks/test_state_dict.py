import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import ratio_gan as rg
from ratio_gan.networks import state_dict

# From torch.save, in each of its formats: a BatchNorm1d(2), a matrix, and a transposed slice that shares its storage.
FILES = [Path(__file__).with_name(name) for name in ("zipped.pth", "older.pth")]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_both_formats_are_read_and_no_part_of_one(path):
    found, whole = state_dict.read(path), np.arange(12.0).reshape(3, 4)
    assert np.array_equal(found["whole"], whole) and np.array_equal(found["turned"], whole[1:].T)
    assert found["running_var"].tolist() == [1, 1] and found["num_batches_tracked"] == 0
    for length in range(0, path.stat().st_size - 1, 7):
        Path("cut.pth").write_bytes(path.read_bytes()[:length])
        with pytest.raises(ValueError):
            state_dict.read(Path("cut.pth"))


def test_a_file_cannot_run_code_and_other_weights_are_named():
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("made",)

    Path("code.pth").write_bytes(pickle.dumps(Maker()))
    with pytest.raises(ValueError, match="only plain weights"):
        rg.metrics.feature_network("inception-2015:code.pth")
    assert not Path("made").exists()
    with pytest.raises(ValueError, match="is not pt_inception-2015"):
        rg.metrics.feature_network(f"inception-2015:{FILES[0]}")
