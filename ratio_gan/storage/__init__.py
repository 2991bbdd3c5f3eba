"""All that is written: run folders, checkpoints, exports, and the guard for destinations."""

import importlib.util
from types import ModuleType

from ratio_gan.errors import InputError


def can_export() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def exporter() -> ModuleType:
    """The module `exports`, which is imported late because nothing else needs TensorFlow under JAX."""
    if not can_export():
        raise InputError("Writing or opening an export needs TensorFlow: pip install tensorflow")
    return importlib.import_module("ratio_gan.storage.exports")
