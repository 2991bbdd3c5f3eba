"""GANs whose discriminator estimates a known function of the likelihood ratio.

Parts are imported on first use, so that `import ratio_gan` does not start TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ratio_gan import callbacks, data, errors, losses, metrics, networks, penalties, spaces
    from ratio_gan.audits.critic import Critic
    from ratio_gan.audits.refining import refine
    from ratio_gan.augmentation import Augmentation
    from ratio_gan.model import RatioGAN
    from ratio_gan.model.projection import project
    from ratio_gan.plugins import register
    from ratio_gan.ratios.classifier import RatioClassifier
    from ratio_gan.ratios.estimator import RatioEstimator
    from ratio_gan.reports.page import report
    from ratio_gan.runs.auditing import audit
    from ratio_gan.runs.opening import load
    from ratio_gan.runs.sweep import sweep
    from ratio_gan.runs.training import train

__version__ = "0.2.0.dev0"
__all__ = [
    "Augmentation",
    "Critic",
    "RatioClassifier",
    "RatioEstimator",
    "RatioGAN",
    "audit",
    "callbacks",
    "data",
    "errors",
    "load",
    "losses",
    "metrics",
    "networks",
    "penalties",
    "project",
    "refine",
    "register",
    "report",
    "spaces",
    "sweep",
    "train",
]

_HOMES = {
    "Augmentation": "augmentation",
    "Critic": "audits.critic",
    "RatioClassifier": "ratios.classifier",
    "RatioEstimator": "ratios.estimator",
    "RatioGAN": "model",
    "audit": "runs.auditing",
    "load": "runs.opening",
    "project": "model.projection",
    "refine": "audits.refining",
    "register": "plugins",
    "report": "reports.page",
    "sweep": "runs.sweep",
    "train": "runs.training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"ratio_gan.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"ratio_gan.{name}")
    raise AttributeError(f"module 'ratio_gan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
