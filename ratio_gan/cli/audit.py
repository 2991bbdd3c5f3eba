"""The command `ratio-gan audit`."""

import collections
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ratio_gan import limits, marks, published
from ratio_gan.cli import quiet
from ratio_gan.errors import InputError
from ratio_gan.runs.settings import (
    AUDIT_STEPS_HELP,
    BACKBONE_HELP,
    MODEL_HELP,
    ORIGIN_HELP,
    REAL_HELP,
    TableOptions,
    overwrite_setting,
    setting,
)

ABOUT = "Find what a generator misses, over-produces and copies, with an unpenalised critic."


@dataclasses.dataclass(frozen=True, kw_only=True)
class AuditFlags(TableOptions):
    exclusive = (("model", "generated"), ("model", "categorical"), ("model", "exclude"))

    model: str | None = setting(None, MODEL_HELP, finds="model")
    generated: str | None = setting(
        None, "In place of --model: a table of synthetic rows, from any source.", finds="table"
    )
    unseen: str | None = setting(
        None, "For a table: real rows that were not learnt from. A run has its own.", finds="table"
    )
    data: str | None = setting(None, REAL_HELP, finds="data")
    origin: str | None = setting(None, ORIGIN_HELP, finds="data")
    out: str | None = setting(None, "A folder for audit.json and audit.png. By default audit/, in the run or here.")
    overwrite: bool = overwrite_setting()
    count: int = setting(10_000, "The most samples taken from either side.", at_least=10, at_most=limits.COUNT)
    steps: int | None = setting(None, AUDIT_STEPS_HELP, at_least=1)
    backbone: str = setting(published.BACKBONE.name, BACKBONE_HELP, finds="backbone")
    seed: int = setting(0, "Fixes the samples and the critic.", at_least=0)
    json: bool = setting(False, "Print one JSON object.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.model or (self.generated and self.data)):
            raise InputError(f"--model is required: {MODEL_HELP} For two tables, give --data and --generated instead.")


def run(flags: AuditFlags, given: Mapping[str, Any]) -> None:
    quiet.import_keras()
    from ratio_gan import Critic, RatioGAN
    from ratio_gan.audits import auditing, online, records
    from ratio_gan.runs import finding, loading
    from ratio_gan.samples import Batch
    from ratio_gan.spaces import Table
    from ratio_gan.storage.destinations import Destination
    from ratio_gan.storage.folder import RunFolder
    from ratio_gan.storage.logs import json_line

    folder = RunFolder(flags.model or "")
    place = flags.out or (folder.audit if flags.model and folder.checkpoints.is_dir() else "audit")
    sources = finding.sources(flags.model) if flags.model else [flags.generated]
    out = Destination(place, marks.AUDIT, flags.overwrite, [*sources, flags.data, flags.origin, flags.unseen]).path
    model = flags.model and loading.load_sampler(flags.model, flags.origin)
    if not model or isinstance(model.space, Table):
        return _audit_table(model, flags, out)
    if flags.unseen:
        raise InputError("--unseen is for tables.")
    real = loading.training_data(folder.path, model, flags.data)
    labelled = real.labelled(model.classes)
    critic = Critic(flags.count, flags.steps, flags.seed, backbone=flags.backbone)
    labels = None if real.labels is None else [real.class_names[label] for label in real.labels]
    trained, is_lost = None, False
    try:
        trained = loading.training_data(folder.path, model).samples if flags.data else None
    except InputError:
        is_lost = True
    audit = auditing.audit(model, labelled, critic, labels=labels, trained=trained)
    extra: dict[str, Any] = {"data": loading.identity(real.samples)}
    if isinstance(model, RatioGAN) and model.compiled:
        extra |= {"step": model.step, "online": online.readings(model, Batch.of(labelled).subset(online.COUNT))}
    if labels and audit.can_rank:
        classes = collections.Counter(labels[index] for index in audit.least_covered())
        extra["least_covered_classes"] = dict(classes.most_common())
    audit.save(out, overwrite=flags.overwrite, **extra)
    if flags.json:
        print(json_line({**extra, **audit.as_dict()}), end="")
        return
    print(audit)
    if is_lost:
        print("Copies were looked for in --data. If the model learnt from other data, copies of that would not show.")
    if "least_covered_classes" in extra:
        listing = ", ".join(f"{count} of {name!r}" for name, count in classes.most_common(5))
        print(f"The {classes.total()} least covered real samples include {listing}.")
    if "online" in extra:
        print("Online readings, from the training discriminator. They show stability, not quality")
        print("\n".join(f"  {name:25}{value:.4f}" for name, value in extra["online"].items()))
    print(f"Pictures: {out / records.PICTURE}")


def _audit_table(model: Any, flags: AuditFlags, out: Path) -> None:
    from ratio_gan import Critic, audit
    from ratio_gan.audits import records
    from ratio_gan.data import tables
    from ratio_gan.runs import loading
    from ratio_gan.storage.logs import json_line

    if flags.data:
        real = tables.read(flags.data, flags.for_tables, model.space if model else None)
    else:
        real = loading.training_data(str(flags.model), model)
    unseen = tables.opened(flags.unseen, flags.encoding)[0] if flags.unseen else None
    found = audit(model or flags.generated, real, Critic(flags.count, seed=flags.seed), real.space, unseen=unseen)
    found.save(out, overwrite=flags.overwrite)
    print(json_line(found.as_dict()) if flags.json else f"{found}\nPicture: {out / records.PICTURE}\n", end="")
