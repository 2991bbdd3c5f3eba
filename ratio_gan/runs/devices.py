"""Which device a run uses, and whether a better one stands idle."""

import shutil
import subprocess

import keras

from ratio_gan import backend


def describe(replicas: int, was_chosen: bool) -> str:
    """Call it inside the run's strategy. Both frameworks fall back to the CPU in silence, so that is said here."""
    kind, _, name = backend.accelerator()
    text = f"Device: {f'{replicas} × ' * (replicas > 1)}{kind.upper()}{f' ({name})' * (name.lower() not in ('', kind))}"
    if kind == "cpu" and not was_chosen and (idle := nvidia_gpus()):
        extra = "jax-cuda" if keras.backend.backend() == "jax" else "cuda"
        return (
            f"{text}. This machine's {idle[0]} is NOT in use. In the project's folder, run: pip install \".[{extra}]\" "
            "(on Windows, inside WSL), and check that CUDA_VISIBLE_DEVICES does not hide it."
        )
    return text


def nvidia_gpus() -> list[str]:
    """Their names, as the driver has them."""
    if not (program := shutil.which("nvidia-smi")):
        return []
    try:
        found = subprocess.run([program, "--query-gpu=name", "--format=csv,noheader"], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [] if found.returncode else found.stdout.decode(errors="replace").strip().splitlines()
