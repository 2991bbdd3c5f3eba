"""From what a sweep was asked for to the settings of each of its runs. Every mistake is found here, before any run."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from ratio_gan import losses, parts, presets
from ratio_gan.backend.common import Accelerator
from ratio_gan.errors import InputError
from ratio_gan.model import game
from ratio_gan.runs import axes, building
from ratio_gan.runs.preparation import READING, Preparation, Reader, resolve
from ratio_gan.runs.request import Request
from ratio_gan.runs.settings import FREE, Settings, Shared, SweepSettings, parse_seeds
from ratio_gan.runs.stored import StoredRun
from ratio_gan.sampling import check_seed
from ratio_gan.storage.folder import SweepFolder, refuse_changes

MAX_RUNS, _LEAST_SCORES = 10_000, 5
_SHARED = [field.name for field in dataclasses.fields(Shared)]
FIXED = [name for name in _SHARED if name not in FREE or name == "features"]  # for the life of a sweep


@dataclasses.dataclass(frozen=True)
class Variant:
    """One value of each varied setting. Its runs differ in loss, penalty weight and seed.

    Attributes:
        varied: The names of those settings.
        values: Their values as flags, but for any that its penalty or its networks do not take.
    """

    varied: list[str]
    values: dict[str, Any]
    request: Request

    @classmethod
    def all_of(cls, keywords: Mapping[str, Any]) -> list[Self]:
        shared, varied = axes.separate(keywords)
        _check_count(math.prod(map(len, varied.values())))
        if keywords.get("vary") and shared.get("losses") is None:
            shared["losses"] = presets.BASE["loss"]
        found = []
        for choice in itertools.product(*map(enumerate, varied.values())):
            picked = dict(zip(varied, choice, strict=True))
            request = Request.of(SweepSettings, shared | {name: value for name, (_, value) in picked.items()})
            shared.pop("plugin", None)  # it has been run
            # An array or another object has no name, and goes by its place in the list.
            flags = {**request.given} | {name: f"no{picked[name][0] + 1}" for name in request.objects.keys() & picked}
            idle = _not_taken(request) & varied.keys()
            request = request.with_flags({name: flag for name, flag in request.given.items() if name not in idle})
            found.append(cls(list(varied), {name: flags.get(name) for name in varied if name not in idle}, request))
        return found

    @property
    def asked(self) -> SweepSettings:
        return SweepSettings(**self.request.given)

    @property
    def shared(self) -> dict[str, Any]:
        """The flags that were given for its runs."""
        given = self.request.given
        return {"audit_samples": self.asked.audit_samples} | {name: given[name] for name in _SHARED if name in given}


@dataclasses.dataclass(frozen=True)
class Plan:
    """Each run's request, by the name of its folder. A seed's runs come together, so a part is of use."""

    runs: dict[str, Request]
    data_bytes: int

    @classmethod
    def of(cls, variants: Sequence[Variant], folder: SweepFolder, device: Accelerator) -> Self:
        runs: dict[str, Request] = {}
        planner, effects, used, data_bytes = _Planner(folder, device), set(), set(), 0
        for variant in variants:
            found, shared = planner.prepare(variant)
            data_bytes = max(data_bytes, found.dataset.samples.nbytes)
            unused = {*found.unused} - variant.request.objects.keys()  # a schedule stands for the rate
            used |= variant.values.keys() - unused
            settled = {name: value for name, value in vars(found.settings).items() if name not in unused}
            effect = repr((settled, found.inputs, variant.asked.penalty_weights, variant.values.get("features")))
            if effect not in effects:  # otherwise it comes to the same as another, as `auto` may
                effects.add(effect)
                runs |= _runs(variant, shared, found.settings.penalty_weight, folder)
                _check_count(len(runs))
        if idle := {*variants[0].varied} - used:
            raise InputError(f"--{min(idle)} has no effect on these runs, so there is no use in varying it.")
        order = {seed: place for place, seed in enumerate(parse_seeds(variants[0].asked.seeds))}
        return cls(dict(sorted(runs.items(), key=lambda item: order[item[1].given["seed"]])), data_bytes)

    def shard(self, text: str) -> dict[str, Request]:
        match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
        if not match or int(match[1]) > int(match[2]):
            raise InputError(f"--shard takes I/N, with I at most N, as in 0/4, not {text!r}.")
        index, count = map(int, match.groups())
        return dict(list(self.runs.items())[index % count :: count])


def _not_taken(request: Request) -> set[str]:
    """The settings for which the request's penalty or networks have no argument, as far as its flags show."""
    known = {"clip_limit", "penalty_on", *(building.NETWORK_SETTINGS if "network" in request.given else ())}
    return known.intersection(building.unused(SweepSettings(**request.given), is_image=True))


class _Planner:
    """Settles each variant's settings, so that its runs fit in with those that the folder already holds."""

    def __init__(self, folder: SweepFolder, device: Accelerator) -> None:
        self.folder, self.device, self.reader = folder, device, Reader()
        self.earlier = {run.path.name: stored for run in folder.runs() if (stored := StoredRun.read(run))}
        self.steps = (record := folder.read_record()) and record["steps"]  # that the sweep was last given

    def prepare(self, variant: Variant) -> tuple[Preparation, dict[str, Any]]:
        """What the variant's runs will read, and the flags that they share."""
        tag = axes.tag(variant.values)
        own = [stored for name, stored in self.earlier.items() if not variant.varied or axes.has_tag(name, tag)]
        longest = max(own, key=lambda stored: stored.settings.steps, default=None)
        is_joining, shared = self.earlier and not own, variant.shared
        if is_joining and self.steps and "steps" not in variant.varied:
            self._require_steps(self.steps, shared.setdefault("steps", self.steps))

        request = variant.request.with_flags({**shared, "run_dir": ""})
        found = Preparation.of(request, longest, self.device, compares_losses=not variant.varied, reader=self.reader)
        if longest:
            found.refuse_other_inputs(self.folder.path, longest)
            self._require_steps(longest.settings.steps, found.settings.steps)
        elif is_joining and not {*variant.varied} & {*READING, "init_from"}:
            known = next(iter(self.earlier.values())).inputs
            refuse_changes(self.folder.path, known, {name: found.inputs[name] for name in ("data", "origin")})
        eval_every = longest.settings.eval_every if longest else _scoring_interval(found.settings)
        return found, {"eval_every": eval_every, **shared, **_pinned(variant, request, found)}

    def _require_steps(self, least: int, given: int) -> None:
        if given < least:
            raise InputError(
                f"The runs in {self.folder.path} have {least:,} steps. Give at least that, or a new folder."
            )


def _pinned(variant: Variant, request: Request, found: Preparation) -> dict[str, Any]:
    """The settings that a run must not take from the preset of `train`, which may differ, as a later release's may."""
    alone, settings = resolve(request.given, found.dataset), found.settings
    names = [name for name in (*FIXED, "background") if getattr(settings, name) != getattr(alone, name)]
    if variant.varied and variant.asked.penalty_weights is None:
        names.append("penalty")  # or else each run's weight would ask for one, where the preset has none
    return {name: getattr(settings, name) for name in (*names, "steps", "precision")}


def _runs(variant: Variant, shared: dict[str, Any], default_weight: float, folder: SweepFolder) -> dict[str, Request]:
    asked = dataclasses.replace(variant.asked, penalty=shared.get("penalty", Shared.penalty))
    return {
        name: variant.request.with_flags({**shared, **own, "run_dir": str(folder.path / name)})
        for name, own in games(asked, default_weight, variant.values)
    }


def games(
    asked: SweepSettings, default_weight: float, varied: Mapping[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """For one variant: the name of each run's folder, and its loss, penalty weight and seed."""
    chosen = [losses.get(name) for name in _split(asked.losses)]
    weights, seeds = _weights(asked), [check_seed(seed) for seed in parse_seeds(asked.seeds)]
    if weights and "penalty_weight" in building.unused(asked, is_image=True):
        if "penalty" not in varied:
            raise InputError(f"--penalty {asked.penalty} has no weight. Leave out --penalty_weights.")
        weights = []
    weights = weights or [default_weight]
    _check_count(len(chosen) * len(weights) * len(seeds))
    # A loss without a ratio has no effective weight, and takes the number as its λ.
    penalty = building.penalty(asked, 1.0)
    factors = [game.effective_weight(loss, penalty) if asked.equal == "effective" else None for loss in chosen]
    if asked.equal == "effective" and not any(factors) and "penalty" not in varied:
        raise InputError("--equal effective needs a loss with a ratio, and --penalty max, r1 or r2.")
    for seed, weight, (loss, factor) in itertools.product(seeds, weights, zip(chosen, factors, strict=True)):
        name = axes.folder_name(loss, weight, axes.tag(varied), seed)
        yield name, {"loss": str(loss), "penalty_weight": weight / (factor or 1), "seed": seed}


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(f"That makes {runs:,} runs or more, and a sweep takes up to {MAX_RUNS:,}.")


def _scoring_interval(settings: Settings) -> int:
    rows = max(1, settings.steps // (_LEAST_SCORES * settings.log_every))
    return min(settings.eval_every, rows * settings.log_every)


def _split(text: str) -> list[str]:
    names = parts.split(text)
    return [one for name in names for one in ([loss.__name__ for loss in losses.PAPER] if name == "paper" else [name])]


def _weights(asked: SweepSettings) -> list[float]:
    if asked.penalty_weights is None:
        return []
    try:
        weights = [float(part) for part in asked.penalty_weights.split(",")]
    except ValueError:
        weights = []
    if not weights or not all(0 <= weight < math.inf for weight in weights):
        raise InputError(
            f"--penalty_weights takes numbers of 0 or more, as in 0.1,1,10, not {asked.penalty_weights!r}."
        )
    return weights
