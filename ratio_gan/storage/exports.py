"""Generators in forms that load without this package."""

import contextlib
import dataclasses
import importlib.util
import io
import json
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from ratio_gan import formats, marks, spaces
from ratio_gan.backend import frozen
from ratio_gan.data.classes import LABEL_STREAM, Classes
from ratio_gan.data.reading import Reading
from ratio_gan.errors import InputError, unknown
from ratio_gan.storage import table_exports
from ratio_gan.storage.destinations import Destination

ONNX_OUTPUT = "samples"

if keras.backend.backend() == "jax":
    with contextlib.suppress(RuntimeError):  # the user has already started TensorFlow
        tf.config.set_visible_devices([], "GPU")  # which is JAX's


class _Module(tf.Module):
    """What a SavedModel holds: `generate(latent)` and, where that is noise, `latent` and `sample(count, seed)`.

    With classes it has `generate(latent, label)`, and also `sample_class(count, seed, label)` and `classes()`.
    For a table, `sample` gives columns by name, and `generate` encoded rows.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        copies, call = _detached(model)
        classes, self._is_table = model.classes, isinstance(model.space, spaces.Table)
        count, seed, label = (tf.TensorSpec((), "int32", name) for name in ("count", "seed", "label"))
        offset, origin_offset = (getattr(space, "offset", None) for space in (model.space, model.origin_space))
        inputs = [tf.TensorSpec((None, *model.latent_shape), "float64" if origin_offset else "float32", "latent")]

        def normal(shape: Any, seed: tf.Tensor, stream: int = 0) -> tf.Tensor:
            return tf.random.stateless_normal(shape, [seed, stream], alg="philox")

        def generate(latent: tf.Tensor) -> tf.Tensor:
            latent = tf.cast(latent - tf.constant(origin_offset, "float64"), "float32") if origin_offset else latent
            samples = tf.ensure_shape(call(latent), (None, *model.space.encoded_shape))
            return tf.cast(samples, "float64") + tf.constant(offset, "float64") if offset else samples

        def generate_classes(latent: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
            with tf.device("CPU"):  # where a gather refuses other labels. ONNX's would count −1 from the end
                label = tf.gather(tf.range(len(classes)), tf.where(label < 0, len(classes), label))
            return generate((latent, label))

        def latent(count: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
            return normal((count, *model.latent_shape), seed)

        def sample(count: tf.Tensor, seed: tf.Tensor) -> Any:
            if isinstance(model.space, spaces.Table):
                return table_exports.sample(model.space, self.generate, latent, count, seed)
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
        self.generator_weights = [copies.get(id(weight), weight) for _, weight in model.generator_weights]
        self.format_version = tf.Variable(formats.EXPORT, trainable=False)
        facts = {"space": model.space.get_config(), "origin": model.origin_space and model.origin_space.get_config()}
        facts |= {"step": model.step, "reading": dataclasses.asdict(model.reading)}
        facts |= {"architecture": model.architecture and dict(model.architecture)}
        facts |= {"paths": [path for path, _ in model.generator_weights]}
        self.facts = tf.Variable(json.dumps(facts), trainable=False)

    def endpoints(self) -> dict[str, Any]:
        others = {name: getattr(self, name) for name in ("sample", "sample_class") if hasattr(self, name)}
        return {"serving_default": self.sample if self._is_table else self.generate, **others}


def _function(function: Callable[..., Any], *signature: tf.TensorSpec) -> Any:
    return tf.function(function, input_signature=signature, autograph=False)


def _detached(model: Any) -> tuple[dict[int, tf.Variable], Callable[[Any], tf.Tensor]]:
    """Plain copies of the variables, by the id of each, and `model.encoded` on those. A TPU's could not be saved."""
    variables = model.sampling_variables

    def copied(variable: keras.Variable) -> tf.Variable:
        with tf.device("CPU"):
            return tf.Variable(variable.numpy(), trainable=False, name=variable.name)

    with ThreadPoolExecutor(1) as apart:  # another thread is outside any strategy's scope
        copies = dict(zip(map(id, variables), apart.map(copied, variables), strict=True))

    def encoded(values: list[Any], latent: Any) -> Any:
        with frozen(zip(variables, values, strict=True)):
            return model.encoded(latent)

    call: Callable[..., Any] = encoded
    if keras.backend.backend() == "jax":
        from jax.experimental import jax2tf

        call = jax2tf.convert(
            encoded,
            polymorphic_shapes=[None, "(batch, ...)"],
            with_gradient=False,
            native_serialization_platforms=("cpu", "cuda", "tpu"),
        )
    return copies, lambda latent: call([copies[id(variable)].value() for variable in variables], latent)


@dataclasses.dataclass(frozen=True)
class Opened:
    """A SavedModel of ours. The other fields are those of a `Sampler`."""

    module: Any
    space: spaces.Space
    latent_shape: tuple[int, ...]
    origin_space: spaces.Space | None
    classes: Classes | None
    step: int | None
    reading: Reading
    version: int
    architecture: dict[str, Any] | None = None
    generator_weights: Sequence[tuple[str, Any]] = ()


def read(folder: Path) -> Opened:
    try:
        module = tf.saved_model.load(str(folder))
        version = int(module.format_version.numpy())
    except Exception as error:  # TensorFlow and protobuf report damage with many types
        raise InputError(f"{folder} is damaged, or is not an export of ratio_gan. Export it again.") from error
    formats.check(version, formats.EXPORT, str(folder))
    graph, classes = module.generate.concrete_functions[0], None
    latent_shape = tuple(graph.inputs[0].shape[1:])
    if hasattr(module, "classes"):
        stored = module.classes()
        classes = Classes([name.decode() for name in stored["names"].numpy()], stored["shares"].numpy().tolist())
    if version == 1:
        origin = None if hasattr(module, "latent") else spaces.of_version_1(latent_shape)
        space = spaces.of_version_1(graph.output_shapes[1:])
        return Opened(module, space, latent_shape, origin, classes, None, Reading(), version)
    facts = json.loads(module.facts.numpy())
    origin = facts["origin"] and spaces.from_config(facts["origin"])
    space, reading = spaces.from_config(facts["space"]), Reading(**facts["reading"]) if version > 2 else Reading()
    weights = list(zip(facts.get("paths", ()), getattr(module, "generator_weights", ()), strict=True))
    return Opened(
        module,
        space,
        latent_shape,
        origin,
        classes,
        facts["step"],
        reading,
        version,
        facts.get("architecture"),
        weights,
    )


def destination(path: str | Path, format: str | None, overwrite: bool, inputs: Iterable[Any] = ()) -> Destination:
    """The place for an export, whose name must suit its format."""
    named = _format(Path(path))
    if (format := format or named) not in _WRITERS:
        raise unknown("export format", format, _WRITERS)
    if format != named or Path(path).suffix.lower() in (".keras", ".h5", ".pb"):
        raise InputError(
            f"{path} is no name for an export as {format}. That of onnx must end in .onnx, that of litert must end in "
            ".tflite, and a saved_model is a folder."
        )
    if format != "saved_model" and keras.backend.backend() != "tensorflow":
        raise InputError(f"Export as {format} with KERAS_BACKEND=tensorflow. The same run opens there.")
    return Destination(path, marks.EXPORT if format == "saved_model" else None, overwrite, inputs)


def write(model: Any, out: Destination) -> None:
    """Exports a `Sampler`."""
    if isinstance(model.space, spaces.Table) and _format(out.path) != "saved_model":
        raise InputError("A table's generator is exported only as a SavedModel, which can hold its text and its rules.")
    if _format(out.path) == "litert" and any(getattr(one, "offset", None) for one in (model.space, model.origin_space)):
        raise InputError("These samples need float64, which LiteRT lacks. Export a SavedModel or an .onnx file.")
    module = _Module(model)
    if _format(out.path) != "saved_model" and _is_from_jax(module):
        raise InputError("A SavedModel that JAX wrote cannot be converted. Give its run folder or .keras file.")
    with out.writing() as draft:
        _WRITERS[_format(out.path)](module, draft)


def _is_from_jax(module: _Module) -> bool:
    graph = module.generate.get_concrete_function().graph.as_graph_def()
    return any(node.op == "XlaCallModule" for function in graph.library.function for node in function.node_def)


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
    [output] = model.graph.output
    for node in model.graph.node:
        node.output[:] = [ONNX_OUTPUT if name == output.name else name for name in node.output]
    output.name = ONNX_OUTPUT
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
