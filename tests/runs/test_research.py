"""Sweeps over any setting, and what only Python can give to a run."""

import csv
import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from keras.optimizers import schedules

import ratio_gan as rg
from ratio_gan.backend.common import Accelerator
from ratio_gan.errors import InputError, RatioGANWarning
from ratio_gan.runs.planning import Plan, Variant
from ratio_gan.runs.preparation import resolve
from ratio_gan.runs.settings import OPTIMIZERS
from ratio_gan.runs.stored import StoredRun
from ratio_gan.storage.folder import SweepFolder
from tests.helpers import IMAGES, python, small_gan, state

POINTS = np.random.RandomState(0).randn(60, 2)
SMALL = {"data": POINTS, "width": 4, "batch_size": 8, "eval_samples": 20, "log_every": 2}
SWEEP = "sweep --width 4 --batch_size 8 --steps 2 --eval_samples 20 --audit_samples 0 --sweep_dir it"


def rows(name):
    return list(csv.DictReader(Path(f"it/report/{name}.csv").read_text("utf-8-sig").splitlines()))


def test_a_varied_run_is_that_of_train_and_a_report_lists_those_not_started(cli):
    line = f"{SWEEP} --data ring --vary penalty=none,r1+r2 --vary learning_rate=1e-3,0.002 --vary seed=4"
    line += " --vary penalty_weight=0.5,1"
    assert "Finished: 1." in cli(f"{line} --shard 5/6")
    assert "1 finished, 5 not started" in cli("report --sweep_dir it")
    assert [row["Folder"] for row in rows("not_started")] == [
        "B2_weight-0.1_learning_rate-0.001_penalty-none_seed-4",
        "B2_weight-0.5_learning_rate-0.001_penalty-r1+r2_seed-4",
        "B2_weight-1_learning_rate-0.001_penalty-r1+r2_seed-4",
        "B2_weight-0.1_learning_rate-0.002_penalty-none_seed-4",
        "B2_weight-0.5_learning_rate-0.002_penalty-r1+r2_seed-4",
    ]
    own = {"penalty": "r1,r2", "penalty_weight": 1, "learning_rate": 2e-3, "seed": 4, "steps": 2}
    alone = rg.train(**SMALL | own | {"data": "ring", "run_dir": "alone"})
    np.testing.assert_array_equal(state(rg.load(SweepFolder("it").runs()[0].path)), state(alone))
    assert "--vary: was ['learning_rate', 'penalty']" in cli(f"{line} --vary beta_1=0,0.5", status=2)


def test_other_data_is_named_and_never_compared(cli):
    cli(f"{SWEEP} --vary data=ring,grid --seeds 0-1")
    assert "4 finished" in cli("report --sweep_dir it")
    assert [row["data"] for row in rows("w1")] == ["grid", "ring"] and not rows("differences")
    assert "--data is required" in cli(SWEEP, status=2)


def test_varied_steps_are_lengths_to_compare_and_not_runs_to_extend():
    outcomes = rg.sweep(**SMALL, sweep_dir="it", seeds=0, audit_samples=0, vary={"steps": [2, 4]})
    assert [outcome.step for outcome in outcomes.values()] == [2, 4]
    rg.report("it")
    assert [(row["steps"], row["Status"]) for row in rows("runs")] == [("2", "finished"), ("4", "finished")]


def planned(**keywords):
    variants = Variant.all_of({"data": "ring", "sweep_dir": "it", "seeds": 0} | keywords)
    return Plan.of(variants, SweepFolder("it"), Accelerator("cpu")).runs


def test_a_value_that_joins_a_sweep_keeps_its_length_and_its_data(cli):
    line = f"{SWEEP} --seeds 0 --data ring --vary learning_rate="
    cli(f"{line}1e-3")
    assert [run.given["steps"] for run in planned(vary="learning_rate=1e-3,4e-3").values()] == [2, 2]
    assert "have 2 steps" in cli(f"{line}4e-3 --steps 1", status=2)
    assert "data: was" in cli(f"{line}4e-3 --data grid", status=2)


@pytest.mark.parametrize(
    ("vary", "names"),
    [
        ({"penalty": [rg.penalties.R1(1.0), rg.penalties.R1(2.0)]}, ["1_penalty-r1", "2_penalty-r1"]),
        ({"precision": ["auto", "float32"]}, ["0.1_precision-auto"]),
        ({"penalty": ["max"], "clip_limit": [1, 2]}, None),
        (
            {"penalty": ["max", "clip"], "clip_limit": [1, 2]},
            ["0.1_penalty-max", "0.1_clip_limit-1_penalty-clip", "0.1_clip_limit-2_penalty-clip"],
        ),
    ],
)
def test_each_distinct_run_is_planned_once(vary, names):
    if names is None:
        with pytest.raises(InputError, match="no effect"):
            planned(vary=vary)
    else:
        assert list(planned(vary=vary)) == [f"B2_weight-{name}_seed-0" for name in names]


def test_a_setting_is_varied_only_for_the_network_that_takes_it():
    vary = {"network": ["dcgan", "dense"], "batch_norm": [True, False]}
    assert [name.removeprefix("B2_weight-0.1_") for name in planned(data=IMAGES, vary=vary)] == [
        "batch_norm-True_network-dcgan_seed-0",
        "network-dense_seed-0",
        "batch_norm-False_network-dcgan_seed-0",
    ]


def test_variants_of_one_data_set_read_it_once(capsys):
    assert len(planned(vary="width=4,8,16")) == 3 and capsys.readouterr().out.count("Data:") == 1


def test_with_vary_photos_keep_the_networks_and_the_penalty_of_train():
    photos = rg.data.read(np.zeros((12, 32, 32, 3), np.uint8))
    [request] = planned(data=photos.samples, vary="beta_1=0").values()
    settings = resolve(request.given, photos)
    assert (settings.network, settings.penalty) == ("projected", "none")


class Halving(schedules.LearningRateSchedule):
    def __init__(self, first):
        self.first = first

    def __call__(self, step):
        return self.first * 0.5 ** ops.cast(step, "float32")

    def get_config(self):
        return {"first": self.first}


def test_a_schedule_counts_the_run_s_steps_for_both_networks_and_resumes():
    own = SMALL | {"learning_rate": Halving(0.01), "discriminator_rate": 3, "discriminator_steps": 2}
    for steps in (1, 3):
        resumed = rg.train(**own, run_dir="resumed", steps=steps)
    np.testing.assert_array_equal(state(resumed), state(rg.train(**own, run_dir="whole", steps=3)))
    rates = [float(optimizer.learning_rate) for optimizer in rg.load("resumed").optimizer.optimizers]
    assert rates == pytest.approx([0.01 / 8, 0.03 / 8])
    with pytest.raises(InputError, match=r"schedule: was Halving\(first=0.01\), is now Halving\(first=0.02\)"):
        rg.train(**own | {"learning_rate": Halving(0.02)}, run_dir="resumed", steps=4)


def test_each_run_of_a_sweep_gets_a_fresh_optimizer_and_its_own_callbacks():
    heard = {}

    def tracker(folder):
        return [keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: heard.update({folder.name: logs}))]

    tried = [keras.optimizers.SGD(0.0), keras.optimizers.RMSprop(schedules.CosineDecay(0.01, 10), rho=0.8)]
    own = {"vary": {"generator_optimizer": tried}, "callbacks": tracker, "audit_samples": 0, "seeds": 0}
    still, moved = outcomes = rg.sweep(**SMALL, **own, sweep_dir="it", steps=2)
    assert heard.keys() == outcomes.keys() and {"w1", "ratio_error", "generator_loss"} < heard[moved].keys()
    start = rg.load(f"it/{still}/checkpoints/step-000000000.keras").generator.get_weights()[-1]
    assert [np.array_equal(rg.load(f"it/{name}").generator.get_weights()[-1], start) for name in outcomes] == [1, 0]
    assert not any(optimizer.built for optimizer in tried)
    rg.report("it")
    assert [row["generator_optimizer"] for row in rows("runs")] == [
        "RMSprop(learning_rate=CosineDecay(initial_learning_rate=0.01, decay_steps=10), rho=0.8)",
        "SGD(learning_rate=0.0)",
    ]


def test_two_schedules_are_two_rates():
    rates = [Halving(0.01), Halving(0.02), 0.01]
    rg.sweep(**SMALL, sweep_dir="it", steps=1, seeds=0, audit_samples=0, vary={"learning_rate": rates})
    rg.report("it")
    assert {row["learning_rate"] for row in rows("runs")} == {"Halving(first=0.01)", "Halving(first=0.02)", "0.01"}


def test_a_callback_can_add_to_the_log_and_stop_the_run():
    class Stopping(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            logs["mine"], self.model.stop_training = 7.0, self.model.step == 4

    assert rg.train(**SMALL, run_dir="it", steps=100, callbacks=[Stopping()]).step == 4 == rg.load("it").step
    assert json.loads(Path("it/metrics.jsonl").read_text().splitlines()[-1])["mine"] == 7
    assert StoredRun.around("it").settings.steps == 100


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"callbacks": [keras.callbacks.History]}, "instances of keras.callbacks.Callback"),
        ({"generator_optimizer": "adam"}, "takes a keras.Optimizer"),
        ({"learning_rate": lambda step: 0.1}, "LearningRateSchedule"),
        ({"learning_rate": Halving(0.1), **{name: keras.optimizers.SGD() for name in OPTIMIZERS}}, "on the optimizer"),
        ({"optimizer": keras.optimizers.SGD()}, "generator_optimizer"),
        ({"discriminator_optimizer": keras.optimizers.SGD(), "discriminator_rate": 2}, "Set it on the optimizer"),
    ],
)
def test_what_would_be_ignored_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        rg.train(**SMALL, **given, run_dir="it", steps=1)


def retouching(shape):
    generator = keras.Sequential([keras.Input((None, None, 1)), layers.Conv2D(1, 3, padding="same")], name="retouch")
    return generator, keras.Sequential([keras.Input(shape), layers.Flatten(), layers.Dense(1)])


def test_an_image_to_image_network_takes_the_origin_itself():
    own = {"data": IMAGES, "network": retouching, "eval_samples": 0, "batch_size": 8, "steps": 2}
    gan = rg.train(**own, origin=255 - IMAGES, run_dir="it")
    assert gan.generator.name == "retouch" and rg.load("it").generate(IMAGES[:3]).shape == (3, 8, 8, 1)
    with pytest.raises(InputError, match="the origin's samples are"):
        rg.train(**own, origin=POINTS, run_dir="other")


class Noisy(rg.penalties.Penalty):
    def __init__(self, source):
        self.source, self.seeds = source, keras.random.SeedGenerator() if source == "own" else None

    def __call__(self, judge, real, generated, mix):
        if self.source == "tensorflow":
            return judge.raw(real + tf.random.normal(real.shape)) ** 2
        first, second = (keras.random.normal(real.shape, seed=self.seeds) for _ in range(2))
        return judge.raw(real + first - second) ** 2


def noisy_runs(source):
    """Of 3 steps: one resumed, one unbroken, and one whose penalty would be the same if its two draws were."""

    def run(folder, steps, penalty):
        gan = small_gan(dropout=True, penalty=penalty)
        checkpoint = rg.callbacks.Checkpoint(folder)
        gan.fit(rg.data.batches(IMAGES, 8), epochs=steps, steps_per_epoch=1, verbose=0, callbacks=[checkpoint])
        return state(gan)

    class Plain(rg.penalties.Penalty):
        def __call__(self, judge, real, generated, mix):
            return judge.raw(real) ** 2

    run("resumed", 1, Noisy(source))
    resumed, whole = run("resumed", 3, Noisy(source)), run("whole", 3, Noisy(source))
    np.testing.assert_array_equal(resumed, whole)
    assert np.abs(whole - run("plain", 3, Plain())).max() > 1e-4


@pytest.mark.parametrize("source", ["own", "global"])
def test_a_penalty_that_draws_random_numbers_resumes_exactly(source):
    noisy_runs(source)


def test_it_does_so_under_jax():
    python("from tests.runs.test_research import noisy_runs; noisy_runs('own')", KERAS_BACKEND="jax")


def test_draws_that_cannot_be_seeded_are_named():
    with pytest.warns(RatioGANWarning, match="Use keras.random"):
        small_gan(penalty=Noisy("tensorflow")).train_on_batch(IMAGES)


class Drift(rg.penalties.Penalty):
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, judge, real, generated, mix):
        return self.weight * judge.raw(real) ** 2


@pytest.mark.parametrize(
    "change",
    [lambda gan: setattr(gan.penalty, "weight", 2.0), lambda gan: setattr(gan, "penalty", rg.penalties.R1(1.0))],
)
def test_a_change_of_the_penalty_is_refused_until_it_is_compiled(change):
    gan = small_gan(penalty=Drift(0.0))
    changing = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: change(gan))
    with pytest.raises(InputError, match=r"call compile\(\) with the new one"):
        gan.fit(IMAGES, batch_size=8, epochs=2, steps_per_epoch=1, verbose=0, callbacks=[changing])
    gan.compile(gan.loss, gan.penalty, *gan.optimizer.optimizers)
    assert gan.train_on_batch(IMAGES)["penalty"] > 0 and gan.optimizer.iterations.numpy() == 2
