import gc
import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The tests run one to a core, where idle threads that spin would only take time from the others.
for name in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(name, "1")
gc.set_threshold(100_000)  # tracing a graph makes millions of objects, so frequent collections are dear


@pytest.fixture(autouse=True)
def scratch(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RATIO_GAN_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def policy():
    """Sets Keras's global dtype policy for one test."""
    import keras

    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process, checks its exit status and returns what it printed."""
    import shlex

    from ratio_gan.cli import main

    def run(line, status=0):
        capsys.readouterr()
        found = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run
