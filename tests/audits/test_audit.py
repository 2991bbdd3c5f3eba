import json
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy import special

import ratio_gan as rg
from ratio_gan.audits.refining import Refined
from ratio_gan.errors import InputError
from tests.helpers import IMAGES, python, small_gan

QUICK = rg.Critic(count=1500, steps=60)


def affine(slope, offset):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.set_weights([np.array([[slope]]), np.array([offset])])
    return model


def test_a_missing_class_is_the_least_covered():
    data = rg.data.read("fashion-mini")
    real, others = data.samples[:5000], data.samples[5000:]
    audit = rg.audit(others[data.labels[5000:] != 1], real, rg.Critic(count=4000, steps=150))
    assert (data.labels[audit.least_covered(100)] == 1).sum() >= 70
    assert 0.8 < audit.closeness < 1.2
    assert 0 < audit.divergences.total_variation.value < 0.1 + 3 * audit.divergences.total_variation.error


def test_real_against_real_is_no_difference_and_copies_are_revealed():
    images = rg.data.load("fashion-mini")
    js = rg.audit(images[5000:], images[:5000], QUICK).divergences.js
    assert js.value <= 2 * js.error
    copied = rg.audit(images[:300] / 255, images[:3000], QUICK)
    assert copied.closeness == 0 and np.array_equal(copied.nearest, copied.generated[:200])


def test_narrow_modes_that_are_too_wide_are_seen_and_the_data_itself_is_not():
    real, others = np.split(rg.data.load("grid")[:6000], 2)
    blurred = rg.audit(others + 0.08 * np.random.RandomState(0).randn(3000, 2), real)
    assert blurred.divergences.js.value > 0.05 and str(blurred).startswith("Critic: table, up to")
    assert rg.audit(others, real).divergences.js.value == 0


def test_candidates_are_drawn_in_proportion_to_the_inverse_ratio():
    gan = rg.RatioGAN(affine(1, 1), affine(1, 0))
    refined = Refined(gan, affine(1, -0.5), candidates=3)
    latent = refined.latent(40_000, seed=0).copy()
    latent[..., 0] = [-2, -1, 0]
    _, counts = np.unique(refined.generate(latent), return_counts=True)
    assert counts / 40_000 == pytest.approx(special.softmax([1, 0, -1]), abs=0.01)


def test_refining_moves_samples_to_the_data_and_is_exported():
    gan, real = rg.RatioGAN(affine(1, 1), affine(1, 0)), np.random.RandomState(0).randn(5000, 1)
    refined = rg.refine(gan, real, 50, rg.Critic(steps=200))
    samples = refined.sample(3000, seed=1)
    assert abs(samples.mean()) < 0.15 and samples.std() == pytest.approx(1, abs=0.1)
    assert np.array_equal(rg.refine(gan, real, 50, rg.Critic(steps=200)).sample(3000, seed=1), samples)
    refined.export("refined")
    code = "import tensorflow as tf; m = tf.saved_model.load('refined'); print(m.sample(7, 1).numpy().tolist())"
    assert np.array(json.loads(python(code))) == pytest.approx(samples[:7], abs=1e-5)
    with pytest.raises(InputError, match="nothing to choose from"):
        rg.refine(rg.RatioGAN(affine(1, 1), affine(1, 0), origin=real), real)


def test_the_callback_logs_with_its_protocol_and_leaves_training_alone():
    plain, audited = small_gan(dropout=True), small_gan(dropout=True)
    plain.fit(IMAGES, epochs=2, verbose=0)
    callbacks = [rg.callbacks.Audit(IMAGES, rg.Critic(40, 30)), rg.callbacks.Log("run")]
    audited.fit(IMAGES, epochs=2, verbose=0, callbacks=callbacks)
    assert np.array_equal(plain.sample(4), audited.sample(4))
    row = json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])
    assert 0 < row["audit_js"] <= np.log(2) and row["critic_steps"] == 30


def test_the_commands_find_a_runs_data(cli):
    np.save("x.npy", np.random.RandomState(0).randn(300, 2))
    cli("train --data x.npy --run_dir run --steps 2 --width 4 --eval_samples 0")
    found = json.loads(cli("audit --model run --steps 40 --count 300 --json"))
    assert found["js"] > 2 * found["js_error"] and "ratio_error" in found["online"]
    assert json.loads(Path("run/audit/audit.json").read_text())["js"] == found["js"]
    cli("sample --model run/saved_model --refine 4 --out from_export.npy")
    cli("sample --model run --refine 4 --count 9 --out refined.npy")
    cli("export --model run --refine 4 --out refined")
    assert rg.load("refined").sample(9) == pytest.approx(np.load("refined.npy"), abs=1e-5)

    np.save("x.npy", np.zeros((300, 2)))
    assert "has changed" in cli("audit --model run", status=2)
    assert "does not record its training data" in cli("audit --model refined", status=2)


def test_flips_are_no_flaw_in_a_mirrored_generator_but_flipped_copies_are_copies():
    ramps = (np.random.RandomState(0).rand(2, 400, 8, 8, 1) * np.linspace(0, 255, 8)[:, None]).astype(np.uint8)
    real, fresh = ramps
    fresh[::2] = fresh[::2, :, ::-1]
    plain, mirrored = (rg.audit(fresh, real, rg.Critic(400, 30, mirror=mirror)) for mirror in (False, True))
    assert plain.divergences.js.value > 0.1 and mirrored.divergences.js.value < 0.02 and mirrored.closeness > 0.9
    assert rg.audit(real[:, :, ::-1], real, rg.Critic(400, 1, mirror=True)).closeness == 0
