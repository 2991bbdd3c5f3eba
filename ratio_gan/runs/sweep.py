"""Runs that differ only in loss, penalty weight and seed."""

import dataclasses
import functools
import gc
import hashlib
import itertools
import re
from collections.abc import Mapping
from typing import Any

import keras

from ratio_gan import losses, marks, parts, plugins, progress
from ratio_gan.errors import DivergedError, InputError
from ratio_gan.model import game
from ratio_gan.runs import building, devices, jobs, training
from ratio_gan.runs.preparation import Preparation, resolve
from ratio_gan.runs.request import Request
from ratio_gan.runs.settings import FREE, Settings, Shared, SweepSettings, parse_seeds
from ratio_gan.runs.stored import StoredRun
from ratio_gan.sampling import check_seed
from ratio_gan.storage.destinations import Destination
from ratio_gan.storage.folder import Outcome, RunFolder, SweepFolder, refuse_changes

MAX_RUNS, _LEAST_SCORES = 10_000, 5


def sweep(**settings: Any) -> dict[str, Outcome]:
    """`ratio-gan sweep`: trains every combination, and returns how each run ended, by the name of its folder.

    Keywords are as for `rg.train`. `losses`, `penalty_weights` and `seeds` may also be lists.
    """
    request = Request.of(SweepSettings, settings)
    given = request.given
    asked, folder = SweepSettings(**given), SweepFolder(given["sweep_dir"])
    if asked.strategy == "multi_worker":
        raise InputError("A sweep spreads over machines by --shard, not by --strategy multi_worker.")
    folder.read_record()  # names what is wrong with a damaged one
    Destination(folder.path, marks.SWEEP, inputs=[asked.data, asked.origin])
    names = [field.name for field in dataclasses.fields(Shared)]
    shared = {"audit_samples": asked.audit_samples} | {name: given[name] for name in names if name in given}
    earlier = [stored for run in folder.runs() if (stored := StoredRun.read(run))]
    longest = max(earlier, key=lambda stored: stored.settings.steps, default=None)
    with devices.chosen(asked) as replicas:
        found = Preparation.of(
            request.with_flags({**shared, "run_dir": ""}), longest, replicas.accelerator, compares_losses=True
        )
        runs = _shard(plan(asked, found.settings.penalty_weight), asked.shard)
        jobs_asked = asked.jobs or (_default_jobs(asked, request, found) if replicas.accelerator.kind == "cpu" else 1)
    if longest:
        found.refuse_other_inputs(folder.path, longest)
        if found.settings.steps < (steps := longest.settings.steps):
            raise InputError(f"The runs in {folder.path} have {steps:,} steps. Give at least that, or a new folder.")
    fixed = [name for name in names if name not in FREE or name == "features"]
    _claim(folder, {f"--{name}": shared.get(name) for name in fixed} | {"--equal": asked.equal})
    # Its runs must not take the preset of `train` where that differs, as a later release's may.
    alone = resolve({**shared, "run_dir": ""}, found.dataset)
    shared |= {
        name: kept for name in (*fixed, "background") if (kept := getattr(found.settings, name)) != getattr(alone, name)
    }
    eval_every = longest.settings.eval_every if longest else _scoring_interval(found.settings)
    shared = {"eval_every": eval_every, **shared, "steps": found.settings.steps, "precision": found.settings.precision}

    outcomes, tasks = {}, {}
    for name, own in runs.items():
        run = RunFolder(folder.path / name)
        outcome = run.read_outcome()
        if outcome and (outcome.diverged or outcome.step == shared["steps"]):
            outcomes[name] = outcome
        else:
            tasks[name] = functools.partial(_train, request.with_flags({**shared, **own, "run_dir": str(run.path)}))
    headings = {name: f"\nRun {number} of {len(runs)}: {name}" for number, name in enumerate(runs, 1)}
    if tasks and (count := min(len(runs), jobs_asked)) > 1:
        progress.say(f"Training {count} runs at a time. Each is printed when it ends.")
        for name, outcome, text in jobs.carry_out(tasks, count, list(plugins.FILES.values())):
            outcomes[name] = outcome
            progress.say(f"{headings[name]}\n{text.rstrip()}")
    else:
        for name, task in tasks.items():
            progress.say(headings[name])
            outcomes[name] = task()
    return {name: outcomes[name] for name in runs}


def _default_jobs(asked: SweepSettings, request: Request, found: Preparation) -> int:
    """The jobs of an array share machines by their own rules."""
    if asked.shard != "0/1" or request.objects or not plugins.reach_other_processes():
        return 1
    return jobs.that_fit(found.settings.steps, found.dataset.samples.nbytes)


def plan(asked: SweepSettings, default_weight: float) -> dict[str, dict[str, Any]]:
    """Each run's own settings, by the name of its folder. A seed's runs come together, so a part is of use."""
    chosen = [losses.get(name) for name in _split(asked.losses)]
    weights, seeds = _weights(asked) or [default_weight], [check_seed(seed) for seed in parse_seeds(asked.seeds)]
    if (count := len(chosen) * len(weights) * len(seeds)) > MAX_RUNS:
        raise InputError(f"That makes {count:,} runs, and a sweep takes up to {MAX_RUNS:,}.")
    # A loss without a ratio has no effective weight, and takes the number as its λ.
    factors = [
        game.effective_weight(loss, building.penalty(asked, 1.0)) if asked.equal == "effective" else None
        for loss in chosen
    ]
    if asked.equal == "effective" and not any(factors):
        raise InputError("--equal effective needs a loss with a ratio, and --penalty max, r1 or r2.")
    return {
        f"{_folder_name(loss)}_weight-{weight:.12g}_seed-{seed}": {
            "loss": str(loss),
            "penalty_weight": weight / (factor or 1),
            "seed": seed,
        }
        for seed, weight, (loss, factor) in itertools.product(seeds, weights, zip(chosen, factors, strict=True))
    }


def _train(request: Request) -> Outcome:
    try:
        return Outcome(training.carry_out(request, in_sweep=True).step)
    except DivergedError as error:
        print(f"Diverged at step {error.step:,}. The sweep goes on.")
        return Outcome(error.step, diverged=True)
    finally:
        keras.backend.clear_session()
        gc.collect()


def _claim(folder: SweepFolder, shared: Mapping[str, Any]) -> None:
    """Until a run has begun, the settings may change: the first try may have been a mistake."""
    record = folder.read_record()
    if record and folder.runs():
        refuse_changes(folder.path, record["shared"], shared)
    else:
        folder.write_record({"shared": shared})


def _scoring_interval(settings: Settings) -> int:
    rows = max(1, settings.steps // (_LEAST_SCORES * settings.log_every))
    return min(settings.eval_every, rows * settings.log_every)


def _split(text: str) -> list[str]:
    names = parts.split(text)
    return [one for name in names for one in ([loss.__name__ for loss in losses.PAPER] if name == "paper" else [name])]


def _weights(asked: SweepSettings) -> list[float]:
    if asked.penalty_weights is None:
        return []
    if "penalty_weight" in building.unused(asked, is_image=True):
        raise InputError(f"--penalty {asked.penalty} has no weight. Leave out --penalty_weights.")
    try:
        weights = [float(part) for part in asked.penalty_weights.split(",")]
    except ValueError:
        weights = []
    if not weights or not all(0 <= weight < float("inf") for weight in weights):
        raise InputError(
            f"--penalty_weights takes numbers of 0 or more, as in 0.1,1,10, not {asked.penalty_weights!r}."
        )
    return weights


def _shard(runs: dict[str, Any], text: str) -> dict[str, Any]:
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if not match or int(match[1]) > int(match[2]):
        raise InputError(f"--shard takes I/N, with I at most N, as in 0/4, not {text!r}.")
    index, count = map(int, match.groups())
    return dict(list(runs.items())[index % count :: count])


def _folder_name(loss: losses.RatioLoss) -> str:
    """Formulas and parameters do not belong in a path, so a hash stands for them."""
    name = type(loss).__name__
    return name if str(loss) == name else f"{name}-{hashlib.sha256(str(loss).encode()).hexdigest()[:8]}"
