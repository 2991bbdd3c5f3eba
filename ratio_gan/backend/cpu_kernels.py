"""Faster forms of two of TensorFlow's CPU kernels, for 4×4 convolutions of stride 2.

They are swapped into a step's graph once its gradients exist, so they serve any network and need no gradients of
their own.
"""

import numpy as np
import tensorflow as tf

_THIN, _MANY_PIXELS = 4, 256
_BORDER = ((0, 0), (1, 1), (1, 1), (0, 0))


def swap_in(graph: tf.Graph) -> None:
    for operation in graph.get_operations():
        if (faster := _faster(operation)) is not None:
            [slow] = operation.outputs
            for consumer in slow.consumers():
                for index in [index for index, tensor in enumerate(consumer.inputs) if tensor is slow]:
                    consumer._update_input(index, faster)


def _faster(operation: tf.Operation) -> tf.Tensor | None:
    if operation.type == "Conv2DBackpropInput":
        (_, kernel, small), [large] = operation.inputs, operation.outputs
        if _is_halving(operation, large, kernel, small) and large.shape[-1] <= _THIN:
            return _transposed(small, kernel)
    if operation.type == "Conv2DBackpropFilter":
        (large, _, small), [kernel] = operation.inputs, operation.outputs
        is_slow = _is_halving(operation, large, kernel, small) and kernel.dtype == tf.bfloat16
        if is_slow and large.shape[-1] > _THIN and small.shape[:3].num_elements() >= _MANY_PIXELS:
            return _kernel_gradient(large, small)
    return None


def _is_halving(operation: tf.Operation, large: tf.Tensor, kernel: tf.Tensor, small: tf.Tensor) -> bool:
    attributes = [operation.get_attr(name) for name in ("strides", "dilations", "padding", "data_format")]
    if attributes != [[1, 2, 2, 1], [1, 1, 1, 1], b"SAME", b"NHWC"] or not small.shape.is_fully_defined():
        return False
    count, rows, columns, channels = small.shape
    return large.shape[:3] == (count, 2 * rows, 2 * columns) and kernel.shape == (4, 4, large.shape[-1], channels)


def _transposed(small: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """An image's few channels fill little of a vector register, so each 2×2 block of pixels is made at once."""
    *_, thin, wide = kernel.shape
    taps = tf.reverse(tf.reshape(kernel, (2, 2, 2, 2, thin, wide)), (0, 2))
    taps = tf.reshape(tf.transpose(taps, (0, 2, 5, 1, 3, 4)), (2, 2, wide, 4 * thin))
    return tf.nn.depth_to_space(tf.nn.conv2d(small, taps, 1, [list(sides) for sides in _BORDER]), 2)[:, 1:-1, 1:-1]


def _kernel_gradient(large: tf.Tensor, small: tf.Tensor) -> tf.Tensor:
    """As one matrix product. The stock kernel is no faster in bfloat16 than in float32."""
    (count, rows, columns, outputs), inputs = small.shape, large.shape[-1]
    row, column, down, across = np.ogrid[:rows, :columns, :4, :4]
    places = (2 * row + down) * (2 * columns + 2) + 2 * column + across
    patches = tf.gather(tf.reshape(tf.pad(large, _BORDER), (count, -1, inputs)), places.ravel(), axis=1)
    product = tf.matmul(tf.reshape(small, (-1, outputs)), tf.reshape(patches, (-1, 16 * inputs)), transpose_a=True)
    return tf.reshape(tf.transpose(product), (4, 4, inputs, outputs))
