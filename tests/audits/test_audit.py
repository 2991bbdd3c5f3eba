import json
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy import ndimage, special
from scipy.spatial import distance

import ratio_gan as rg
from ratio_gan.audits import readings
from ratio_gan.audits.gain import Gain
from ratio_gan.audits.judging import Judgement
from ratio_gan.audits.refining import Refined
from ratio_gan.errors import CopyingWarning, InputError, RatioGANWarning
from ratio_gan.ratios.divergences import Divergences
from ratio_gan.ratios.pool import Pool
from ratio_gan.sampling import MAX_SEED
from tests.helpers import IMAGES, python, small_gan

QUICK = rg.Critic(count=1500, steps=60)


def affine(slope, offset):
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.set_weights([np.array([[slope]]), np.array([offset])])
    return model


def test_a_missing_class_is_the_least_covered_even_where_every_sample_has_a_flaw():
    data = rg.data.read("fashion-mini")
    real, others = data.samples[:5000], data.samples[5000:]
    noisy = (others[data.labels[5000:] != 2] + 6 * np.random.RandomState(0).randn(1, 28, 28, 1)).clip(0, 255) / 255
    audit = rg.audit(noisy, real, labels=np.array(data.class_names)[data.labels[:5000]])
    assert (data.labels[audit.least_covered(100)] == 2).sum() >= 70
    assert audit.groups[0].name == data.class_names[2] and f"Missed\n  {data.class_names[2]}:" in str(audit)
    by_view = audit.judgement.js_by_view
    assert 0 < by_view["content"].value < 0.1 * np.log(2) and by_view["texture"].value > 0.6
    assert 3 * by_view["mix"].error < by_view["mix"].value < 0.036  # were the missing tenth all apart
    assert 0.8 < audit.closeness < 1.2


def test_the_mix_is_the_divergence_of_the_clusters_shares_and_copies_do_not_add_to_it():
    random = np.random.RandomState(0)

    def mix(top, bottom):
        pool = Pool(top, bottom)
        return Divergences.of(pool, readings.combined(pool, [readings.of_mix(pool.rows, pool)])).js.value

    def draw(shares):
        return 20 * random.choice(2, (3000, 1), p=shares) + random.randn(3000, 2)

    real = draw([0.5, 0.5])
    exact = distance.jensenshannon([0.5, 0.5], [0.8, 0.2]) ** 2
    assert mix(draw([0.8, 0.2]), real) == pytest.approx(exact, abs=0.012)
    assert mix(draw([0.5, 0.5]), real) < 0.001
    assert mix(draw([0.5, 0.5])[:1000].repeat(3, axis=0), real) < 0.002


def test_three_in_a_hundred_slightly_blurred_are_found_and_the_bound_holds():
    real, others = np.split(rg.data.load("fashion-mini")[:4000], 2)
    blurred = np.rint(ndimage.gaussian_filter(others[:60] * 1.0, (0, 0.6, 0.6, 0))).astype(np.uint8)
    audit = rg.audit(np.concatenate([blurred, others[60:]]), real, rg.Critic(steps=1))
    js, most = audit.divergences.js, 0.03 * np.log(2) / 2 + 1e-4  # if every one were found
    assert audit.p_value < 0.05 and 2 * js.error < js.value < most + 2 * js.error
    assert {one.tobytes() for one in audit.over_produced(20)} <= {one.tobytes() for one in blurred}


def test_the_p_value_keeps_its_level_though_samples_repeat():
    images, found = rg.data.load("fashion-mini"), []
    for start in range(0, 10_000, 250):
        some = np.repeat(images[start : start + 250], 2, axis=0)
        pool = Pool(some[:200], some[200:])
        found.append(Judgement.of_images(pool, None, None, lambda: np.zeros(500)).p_value)
    assert sum(p < 0.05 for p in found) <= 3


def test_real_against_real_is_no_difference_and_copies_are_revealed():
    images = rg.data.load("fashion-mini")
    same = rg.audit(images[5000:], images[:5000], QUICK)
    assert same.divergences.js.value == 0 and "No difference was found" in str(same) and not same.can_rank
    assert len(same.groups) == 10 and sum(group.real_share for group in same.groups) == pytest.approx(1)
    assert "Too little data to tell" in str(rg.audit(images[:30], images[30:60], QUICK))
    copied = rg.audit(images[:300] / 255, images[:3000], QUICK)
    assert copied.closeness == 0 and np.array_equal(copied.nearest, copied.generated)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5), (2, 9, 2), (5, 4, 3), (70, 3, 1), (4, 4, 7)])
def test_images_of_any_shape_against_a_collapsed_generator(shape):
    real = np.random.RandomState(0).randint(0, 256, (40, *shape), np.uint8)
    audit = rg.audit(np.zeros_like(real), real, rg.Critic(steps=1), rg.spaces.Pixels(shape), labels=["$a_$", "b"] * 20)
    assert audit.p_value < 0.01 and audit.divergences.js.value > 0.3
    assert ("resnet18" in audit.protocol["critic"]) == (shape in [(5, 4, 3), (70, 3, 1)])
    audit.save("audit")


def test_samples_of_the_wrong_class_are_a_flaw():
    def shifted(by):
        latent, label = keras.Input((1,)), keras.Input((), dtype="int32")
        value = latent + 3 * keras.ops.cast((label + by) % 2, "float32")[:, None]
        return rg.RatioGAN(keras.Model((latent, label), value), keras.Model((latent, label), latent * 1), classes=2)

    labels = np.arange(600) % 2
    real = np.random.RandomState(0).randn(600, 1) + 3 * labels[:, None], labels
    right, wrong = (rg.audit(shifted(by), real, rg.Critic(600)) for by in (0, 1))
    assert right.p_value > 0.05 and wrong.divergences.js.value > 0.4
    assert str(wrong).startswith("Critic: table of 2 classes, up to")


def test_a_missing_backbone_stops_training_before_its_first_step(cli):
    np.save("x.npy", np.random.RandomState(0).randint(0, 256, (40, 8, 8, 3), np.uint8))
    line = "train --data x.npy --run_dir run --steps 2 --width 4 --eval_samples 0 --audit_samples 20 --backbone"
    assert "there is none at gone" in cli(f"{line} gone", status=2) and not list(Path("run").glob("samples/*"))
    cli(f"{line} none --audit_steps 1 --run_dir other")
    assert '"thumbnails + texture + dcgan-16"' in Path("other/metrics.jsonl").read_text()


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
    assert refined.gain.direction == 1 and refined.gain.refined.mean() < 0.1 * refined.gain.plain.mean()
    refined.export("refined")
    code = "import tensorflow as tf; m = tf.saved_model.load('refined'); print(m.sample(7, 1).numpy().tolist())"
    assert np.array(json.loads(python(code))) == pytest.approx(samples[:7], abs=1e-5)
    with pytest.raises(InputError, match="nothing to choose from"):
        rg.refine(rg.RatioGAN(affine(1, 1), affine(1, 0), origin=real), real)


@pytest.mark.parametrize(
    ("count", "sign", "told"), [(2400, 1, "helps"), (2400, -1, "worse"), (2400, 0, "No gain"), (50, 1, "too few")]
)
def test_a_gain_is_told_by_its_direction(count, sign, told):
    real, made = np.random.RandomState(0).normal([[[0]], [[0.7]]], 1, (2, count, 1))
    log_ratio = sign * 0.7 * made[:, 0] if sign else np.random.RandomState(1).randn(count)
    assert told in str(Gain.of(real, made, log_ratio, 10, "their values"))


def test_refining_photos_warns_before_it_fits_and_then_says_what_it_gained(cli):
    np.save("x.npy", np.random.RandomState(0).randint(0, 256, (20, 8, 8, 3), np.uint8))
    rg.RatioGAN(*rg.networks.dcgan((8, 8, 3), 2, 2)).export("model")
    with (
        warnings.catch_warnings(action="error", category=RatioGANWarning),
        pytest.raises(RatioGANWarning, match="unlikely"),
    ):
        rg.refine(rg.load("model"), np.load("x.npy"))
    np.save("x.npy", np.random.RandomState(0).randn(400, 1))
    rg.RatioGAN(affine(1, 1), affine(1, 0)).export("numbers")
    assert "Refining helps" in cli("sample --model numbers --data x.npy --refine 10 --out y.npy")


def test_the_callback_warns_of_copies():
    gan = small_gan(generator_optimizer=keras.optimizers.SGD(0.0))
    own = gan.stored(gan.inputs(40, MAX_SEED))
    with pytest.warns(CopyingWarning, match="look better"):
        logs = gan.fit(own, verbose=0, callbacks=[rg.callbacks.Audit(own, rg.Critic(40, 1))]).history
    assert logs["audit_copied_share"] == [1]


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
