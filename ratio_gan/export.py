"""Generators in forms that load without this package."""

import contextlib
import importlib.util
import io
import json
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ratio_gan import formats, marks
from ratio_gan.data.classes import LABEL_STREAM, Classes
from ratio_gan.data.samples import Labelled
from ratio_gan.errors import InputError, unknown
from ratio_gan.sampling import Sampler, in_batches
from ratio_gan.storage.destinations import Destination


class _Module(tf.Module):
    """What a SavedModel holds: `generate(latent)` and, where that is noise, `latent` and `sample(count, seed)`.

    With classes it has `generate(latent, label)`, and also `sample_class(count, seed, label)` and `classes()`.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        call = _from_jax(model) if keras.backend.backend() == "jax" else model.call
        classes = model.classes
        count, seed, label = (tf.TensorSpec((), "int32", name) for name in ("count", "seed", "label"))
        inputs = [tf.TensorSpec((None, *model.latent_shape), "float32", "latent")]

        def normal(shape: Any, seed: tf.Tensor, stream: int = 0) -> tf.Tensor:
            return tf.random.stateless_normal(shape, [seed, stream], alg="philox")

        def generate(latent: tf.Tensor) -> tf.Tensor:
            return tf.ensure_shape(call(latent), (None, *model.sample_shape))

        def generate_classes(latent: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
            return generate((latent, tf.gather(tf.range(len(classes)), label)))  # the gather refuses other labels

        def latent(count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
            return normal((count, *model.latent_shape), seed)

        def sample(count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
            if not classes:
                return self.generate(latent(count, seed))
            passed = normal((count, 1), seed, LABEL_STREAM) > classes.thresholds
            return self.generate(latent(count, seed), tf.reduce_sum(tf.cast(passed, "int32"), axis=1))

        def sample_class(count: tf.Tensor, seed: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
            return self.generate(latent(count, seed), tf.fill([count], label))

        def describe() -> dict[str, tf.Tensor]:
            return {"names": tf.constant(list(classes.names)), "shares": tf.constant(list(classes.shares), "float64")}

        if classes:
            self.generate = _function(generate_classes, *inputs, tf.TensorSpec((None,), "int32", "label"))
            self.sample_class, self.classes = _function(sample_class, count, seed, label), _function(describe)
        else:
            self.generate = _function(generate, *inputs)
        if not model.takes_origin:
            self.latent, self.sample = _function(latent, count, seed), _function(sample, count, seed)
        self.weights = list(self.generate.get_concrete_function().variables)
        self.format_version = tf.Variable(formats.EXPORT, trainable=False)
        if model.step is not None:
            self.step = tf.Variable(model.step, trainable=False)

    def endpoints(self) -> dict[str, Any]:
        others = {name: getattr(self, name) for name in ("sample", "sample_class") if hasattr(self, name)}
        return {"serving_default": self.generate, **others}


def _function(function: Callable[..., Any], *signature: tf.TensorSpec) -> Any:
    return tf.function(function, input_signature=signature, autograph=False)


def _from_jax(model: Any) -> Any:
    from jax.experimental import jax2tf

    return jax2tf.convert(
        model.call,
        polymorphic_shapes=["(batch, ...)"],
        with_gradient=False,
        native_serialization_platforms=("cpu", "cuda", "tpu"),
    )


class SavedSampler(Sampler):
    """A generator that was exported as a SavedModel."""

    variables = ()  # of Keras

    def __init__(self, folder: Path) -> None:
        try:
            self._module = tf.saved_model.load(str(folder))
            version = int(self._module.format_version.numpy())
        except Exception as error:  # TensorFlow and protobuf report damage with many types
            raise InputError(f"{folder} is damaged, or is not an export of ratio_gan. Export it again.") from error
        formats.check(version, formats.EXPORT, str(folder))
        graph = self._module.generate.concrete_functions[0]
        self.latent_shape, self.sample_shape = tuple(graph.inputs[0].shape[1:]), tuple(graph.output_shapes[1:])
        self.takes_origin = not hasattr(self._module, "latent")
        self.step = int(self._module.step) if hasattr(self._module, "step") else None
        if hasattr(self._module, "classes"):
            stored = self._module.classes()
            self.classes = Classes(
                [name.decode() for name in stored["names"].numpy()], stored["shares"].numpy().tolist()
            )

    def call(self, latent: Labelled) -> tf.Tensor:
        if keras.backend.backend() != "tensorflow":
            raise InputError("Under JAX a SavedModel can only be sampled. Give its run folder or .keras file.")
        return self._generate(latent)

    def generate(self, latent: Labelled) -> np.ndarray:
        return in_batches(self._generate, self.as_inputs(latent))

    def _generate(self, latent: Labelled) -> tf.Tensor:
        return self._module.generate(*tf.nest.flatten(latent))


def destination(path: str | Path, format: str | None, overwrite: bool, inputs: Iterable[Any] = ()) -> Destination:
    """The place for an export, whose name must suit its format."""
    named = _format(Path(path))
    if (format := format or named) not in _WRITERS:
        raise unknown("export format", format, _WRITERS)
    if format != named:
        raise InputError(
            f"{path} is no name for an export as {format}. That of onnx must end in .onnx, that of litert must end in "
            ".tflite, and a saved_model is a folder."
        )
    if format != "saved_model" and keras.backend.backend() != "tensorflow":
        raise InputError(f"Export as {format} with KERAS_BACKEND=tensorflow. The same run opens there.")
    return Destination(path, marks.EXPORT if format == "saved_model" else None, overwrite, inputs)


def write(model: Any, out: Destination) -> None:
    """Exports `model.call`."""
    with out.writing() as draft:
        _WRITERS[_format(out.path)](_Module(model), draft)


def _format(path: Path) -> str:
    return _ENDINGS.get(path.suffix.lower(), "saved_model")


def _write_saved_model(module: _Module, folder: Path) -> None:
    try:
        tf.saved_model.save(module, str(folder), module.endpoints())
    except tf.errors.OpError as error:
        raise OSError(f"The SavedModel could not be written: {error.message}") from error


def _write_onnx(module: _Module, path: Path) -> None:
    if importlib.util.find_spec("tf2onnx") is None:
        raise InputError('ONNX export needs an extra. In the project\'s folder: pip install ".[onnx]"')
    import tf2onnx

    model, _ = tf2onnx.convert.from_function(module.generate, module.generate.input_signature, opset=17)
    model.model_version, model.producer_version = formats.EXPORT, marks.SIGNATURE.decode()
    if hasattr(module, "classes"):
        names = [name.decode() for name in module.classes()["names"].numpy()]
        model.metadata_props.add(key="classes", value=json.dumps(names))
    path.write_bytes(model.SerializeToString())


def _write_litert(module: _Module, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        _write_saved_model(module, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=["serving_default"])
        path.write_bytes(converter.convert() + marks.SIGNATURE)  # readers ignore what follows the model


_ENDINGS = {".onnx": "onnx", ".tflite": "litert"}
_WRITERS = {"saved_model": _write_saved_model, "onnx": _write_onnx, "litert": _write_litert}
