"""A researcher's own parts, as docs/parts.md gives them."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

import ratio_gan as rg
from ratio_gan.losses import analysis
from ratio_gan.storage.logs import read_rows
from tests.helpers import IMAGES, ROOT, python, small_gan, state
from tests.test_docs import blocks

GUIDE = "\n".join(blocks(ROOT / "docs/parts.md", "python")[:3])


@pytest.fixture
def mine():
    Path("mine.py").write_text(GUIDE)
    exec(GUIDE, names := {"__name__": "mine"})
    return names


def test_the_guide_s_parts_are_swept_resumed_reported_and_exported_both_ways(mine):
    def program(line):
        return subprocess.run([sys.executable, "-m", "ratio_gan", *shlex.split(line)], capture_output=True, text=True)

    small = {"data": "ring", "width": 4, "eval_samples": 20, "audit_samples": 0}
    line = "sweep --plugin mine.py --sweep_dir flags --seeds 0-1 --losses 'LeastSquares(2)' --network stacks "
    line += "--penalty 'max,Drift(0.5)' " + " ".join(f"--{name} {value}" for name, value in small.items())
    assert "Resuming at step 2" in [program(f"{line} --steps {steps}") for steps in (2, 4)][1].stdout
    own = {"losses": [mine["LeastSquares"](2.0)], "penalty": ["max", mine["Drift"](0.5)], "network": mine["stacks"]}
    for steps in (3, 4):
        outcomes = rg.sweep(sweep_dir="objects", seeds=range(2), steps=steps, **own, **small)

    assert len(outcomes) == 2 and "LeastSquares(2)" in rg.report("objects").read_text()
    for name in outcomes:
        gan = rg.load(f"objects/{name}")
        np.testing.assert_array_equal(state(gan), state(rg.load(f"flags/{name}")))
    assert gan.loss.target == 2 and [term.weight for term in gan.penalty.terms()] == [0.1, 0.5]
    assert "2 finished" in program("report --sweep_dir flags").stdout
    assert "--plugin FILE.py" in program(f"export --model flags/{name} --out out").stderr
    assert program(f"export --plugin mine.py --model flags/{name} --out out").returncode == 0
    np.testing.assert_allclose(rg.load("out").sample(3), gan.sample(3), atol=1e-6)


def test_python_and_the_command_reach_the_same_weights(cli):
    np.save("x.npy", IMAGES)
    cli("train --data x.npy --run_dir flags --steps 3 --width 2 --eval_samples 0 --loss A2 --penalty r1,r2 --mirror")
    own = {"loss": rg.losses.A2(), "penalty": [rg.penalties.R1(0.1), rg.penalties.R2(0.1)], "mirror": True}
    gan = rg.train(data=IMAGES, run_dir=Path("objects"), steps=3, width=np.int64(2), eval_samples=0, **own)
    np.testing.assert_array_equal(state(gan), state(rg.load("flags")))
    with pytest.raises(rg.errors.InputError, match="Did you mean 'steps'"):
        rg.train(data="ring", run_dir="x", step=3)


@pytest.mark.parametrize("shape", [(8, 8, 1), (8, 8, 3), (2,)])
def test_compile_has_the_command_s_defaults(shape):
    data = np.random.RandomState(0).rand(9, *shape)
    trained = rg.train(data=data, run_dir="run", steps=1, width=2, eval_samples=0, augment="none")
    bare = rg.RatioGAN(trained.generator, trained.discriminator)
    bare.compile()
    assert (bare.penalty, bare.generator_objective, str(bare.loss)) == (trained.penalty, "non_saturating", "B2")
    for found, expected in zip(bare.optimizer.optimizers, trained.optimizer.optimizers, strict=True):
        assert found.get_config() | {"name": ""} == expected.get_config() | {"name": ""}


@keras.saving.register_keras_serializable("tests")
class Plain(rg.penalties.Penalty):
    def __init__(self, w=1e-3):
        self.twice = 2 * w


class Scaled(rg.losses.RatioLoss):
    def __init__(self, w=1e-3):
        super().__init__()
        self.w = w

    def _phi(self, a):
        return -ops.softplus(self.w * a)

    def _psi(self, a):
        return -ops.softplus(-self.w * a)


def test_a_part_is_saved_with_its_arguments_or_not_at_all():
    gan = small_gan(loss=Scaled(7), penalty=Plain(7), jit_compile=True)
    gan.save("gan.keras")
    with pytest.raises(rg.errors.InputError, match="uses Scaled"):
        rg.load("gan.keras")
    loaded = rg.load("gan.keras", custom_objects={"Scaled": Scaled})
    assert (loaded.loss.w, loaded.penalty.twice, loaded.jit_compile) == (7, 14, True)
    gan.penalty.twice = 5
    with pytest.raises(rg.errors.InputError, match="does not restore twice"):
        gan.save("other.keras")


def test_a_layer_that_forgets_an_argument_is_not_saved():
    class Gain(keras.Layer):
        def __init__(self, k=1.0):
            super().__init__()
            self.k = k

        def call(self, x):
            return self.k * x

        def get_config(self):
            return {}

    generator = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), Gain(50.0)])
    with pytest.raises(rg.errors.InputError, match="leaves out k=50"):
        rg.RatioGAN(generator, rg.networks.dense((2,))[1]).save("gan.keras")


def test_a_pair_implies_its_ratio_or_none(mine):
    squares, raw = mine["LeastSquares"](), np.linspace(-0.9, 0.9, 19)
    np.testing.assert_allclose(squares.log_ratio(raw), np.log((1 + raw) / (1 - raw)), atol=1e-4)
    np.testing.assert_allclose(squares.raw_output(squares.log_ratio(raw)), raw, atol=1e-5)
    assert analysis.effective_weight(squares) == pytest.approx(0.25, rel=1e-2)
    for w in (3, -3):
        np.testing.assert_allclose(Scaled(w).log_ratio(raw), w * raw, atol=1e-4)

    class Bent(rg.losses.B2):
        def phi(self, a):
            return -ops.relu(1 + a)

        def psi(self, a):
            return -ops.relu(1 - a)

    logs = small_gan(loss=Bent()).fit(IMAGES, verbose=0, callbacks=[rg.callbacks.LikelihoodRatio(IMAGES)]).history
    assert "ratio_error" not in logs and "discriminator_real" in logs
    code = f"{GUIDE}\nimport jax; print(jax.jit(LeastSquares().log_ratio)(0.5))"
    assert float(python(code, KERAS_BACKEND="jax")) == pytest.approx(np.log(3), abs=1e-4)


def test_penalties_add_up():
    terms = [rg.penalties.R1(2.0), rg.penalties.MaxGradient(3.0)]
    found = [
        small_gan(penalty=given).test_on_batch(IMAGES)["penalty"] for given in (*terms, terms, terms[0] + terms[1])
    ]
    assert found[2] == found[3] == pytest.approx(found[0] + found[1])


def test_names_and_flags_that_a_part_cannot_take(mine, cli):
    def resnet(shape):
        raise AssertionError

    with pytest.raises(rg.errors.InputError, match="is built in"):
        rg.register(resnet)
    line = "train --data ring --run_dir run --plugin mine.py --network stacks"
    assert "takes no --spectral_norm" in cli(f"{line} --spectral_norm", status=2)
    assert "as Drift(weight)" in cli(f"{line} --penalty Drift(1,2)", status=2)
    assert "there is none at" in cli(f"{line} --plugin none.py", status=2)


def test_a_resumed_run_may_change_its_rate_and_intervals(cli):
    line = "train --data ring --width 4 --eval_samples 0 --run_dir run"
    cli(f"{line} --steps 4 --log_every 2")
    before = rg.load("run").generator.get_weights()[0]
    assert "--learning_rate is 0.0 and no longer 0.001" in cli(f"{line} --steps 7 --log_every 3 --learning_rate 0")
    cli(f"{line} --steps 9")
    np.testing.assert_array_equal(rg.load("run").generator.get_weights()[0], before)
    assert [row["step"] for row in read_rows(Path("run/metrics.jsonl"))] == [2, 4, 6, 7, 9]
    changes = json.loads(Path("run/config.json").read_text())["changes"]
    assert [tuple(change.values()) for change in changes] == [(4, "learning_rate", 0.001, 0), (4, "log_every", 2, 3)]
