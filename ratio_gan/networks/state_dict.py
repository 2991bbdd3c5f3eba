"""The weights in a file from `torch.save`, read without PyTorch and without running anything that the file names."""

import collections
import io
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_DTYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


class _Tensor(NamedTuple):
    """A view of the bytes that are stored under `key`. Its offset and strides count elements."""

    dtype: str
    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def array(self, stored: bytes) -> np.ndarray:
        size = np.dtype(self.dtype).itemsize
        if math.prod(self.shape) * size > len(stored):
            raise ValueError("A tensor is larger than its data.")
        return np.ndarray(self.shape, self.dtype, stored, self.offset * size, [size * step for step in self.strides])


class _Unpickler(pickle.Unpickler):
    """A pickle can call only what `find_class` gives it, and this gives nothing but records."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _Tensor(storage[0], storage[1], offset, shape, strides)
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        raise ValueError(f"It asks for {module}.{name}, and only plain weights are read.")

    def persistent_load(self, pid: Any) -> tuple[str, str]:
        """A storage's type and key."""
        return pid[1], pid[2]


def read(path: Path) -> dict[str, np.ndarray]:
    """Raises `ValueError` for a file that holds anything but tensors by name."""
    try:
        tensors, stored = (_zipped if zipfile.is_zipfile(path) else _in_sequence)(path)
        return {name: tensor.array(stored[tensor.key]) for name, tensor in tensors.items()}
    except (pickle.UnpicklingError, zipfile.BadZipFile, EOFError, LookupError, AttributeError, TypeError) as error:
        raise ValueError(f"It is not a whole state dict of PyTorch ({error}).") from error


def _zipped(path: Path) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        tensors = _Unpickler(io.BytesIO(archive.read(f"{folder}/data.pkl"))).load()
        return tensors, {tensor.key: archive.read(f"{folder}/data/{tensor.key}") for tensor in tensors.values()}


def _in_sequence(path: Path) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    """Before PyTorch 1.6: three pickles of headers, the tensors, their keys, and then each key's length and data."""
    file = io.BytesIO(path.read_bytes())
    *_, tensors, keys = (_Unpickler(file).load() for _ in range(5))
    sizes = {tensor.key: np.dtype(tensor.dtype).itemsize for tensor in tensors.values()}
    return tensors, {key: file.read(int.from_bytes(file.read(8), "little") * sizes[key]) for key in keys}
