"""What the package raises and warns about on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and the remedy."""


class NotDownloadedError(InputError):
    """Pretrained weights are not cached, and their host is out of reach."""


class DivergedError(RuntimeError):
    """A loss or a weight is no longer finite."""

    def __init__(self, step: int) -> None:
        super().__init__(
            f"Training diverged at step {step}: a loss or a weight is not finite. "
            "Try a lower learning rate or a larger penalty weight."
        )
        self.step = step


class RatioGANWarning(UserWarning):
    """Something that the user should know, and that the commands print."""


class CollapseWarning(RatioGANWarning):
    """The generator gives nearly the same sample whatever its input."""


class CopyingWarning(RatioGANWarning):
    """More of a generator's samples are near-copies of its data than chance explains."""


class DamagedCheckpointWarning(RatioGANWarning):
    """A checkpoint failed its checksums and was passed over."""


class UnfinishedRunWarning(RatioGANWarning):
    """A model comes from a run that diverged, was stopped, or is still going."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices."""
    choices = list(choices)
    return InputError(f"Unknown {kind} {name!r}.{suggest(name, choices)} Choose from: {', '.join(choices)}.")


def suggest(name: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(str(name), list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def is_out_of_memory(error: BaseException) -> bool:
    """NumPy, TensorFlow and JAX each say so in their own way."""
    is_exhausted = type(error).__name__ == "ResourceExhaustedError" or str(error).startswith("RESOURCE_EXHAUSTED")
    return isinstance(error, MemoryError) or is_exhausted


def check_backend(name: str) -> None:
    if name not in ("tensorflow", "jax"):
        raise InputError(
            f"ratio_gan does not run on Keras's {name!r} back end. Set KERAS_BACKEND to tensorflow or jax."
        )
