"""MediaPipe's custom ops. Their options are the bytes of a C struct of integers."""

from __future__ import annotations

import math

from tensorferry import ops as core
from tensorferry.errors import Invalid, Unsupported
from tensorferry.ir import Array, Shape, Value
from tensorferry.ir.types import i32
from tensorferry.lowering.table import lowers
from tensorferry.ops.patches import patches
from tensorferry.ops.windows import Padding, no_padding
from tensorferry.rewrite.translator import result_type, source_op
from tensorferry_importers.shared._windows import transposed_conv

_SAME, _VALID = 1, 2


def _options(struct: Array, count: int) -> tuple[Padding, list[int]]:
    """The padding, and the `count` integers after it."""
    fields = struct[: len(struct) & ~3].view("<i4").tolist()
    if len(fields) <= count or fields[0] not in (_SAME, _VALID):
        raise Invalid("its options are not MediaPipe's")
    return "same" if fields[0] == _SAME else no_padding(2), fields[1 : count + 1]


def _result_sizes(x: Value, window: Shape, strides: tuple[int, int], padding: Padding) -> Shape:
    """The result's height and width. No operand gives them, so the file's are used unless the input was resized."""
    stored_input, stored = source_op().operands[0].type, result_type()
    if stored.is_static and stored.shape and stored_input.shape and stored_input.shape[1:3] == x.shape[1:3]:
        return stored.shape[1:3]
    axes = zip(x.shape[1:3], window, strides)
    return tuple(size * stride + (0 if padding == "same" else span - stride) for size, span, stride in axes)


@lowers("tfl.Convolution2DTransposeBias")
def transpose_conv_with_bias(x: Value, weights: Value, bias: Value, *, custom_options: Array) -> Value:
    padding, (stride_w, stride_h) = _options(custom_options, 2)
    strides = stride_h, stride_w
    sizes = _result_sizes(x, weights.shape[1:3], strides, padding)
    return transposed_conv(x, weights, bias, sizes, strides=strides, dilations=(1, 1), padding=padding)


@lowers("tfl.MaxPoolingWithArgmax2D", limits="no fused activation")
def max_pool_with_argmax(x: Value, *, custom_options: Array) -> list[Value]:
    """The second result is the number of the greatest cell of each window, plus 0.1 to survive a careless cast."""
    padding, (stride_w, stride_h, width, height, activation) = _options(custom_options, 5)
    if activation:
        raise Unsupported("it has a fused activation")
    window, strides = (height, width), (stride_h, stride_w)
    cells = patches(x, window=window, strides=strides, dilations=(1, 1), padding=padding, fill=-math.inf)
    greatest = core.cast(core.argmax(cells, axis=3, element=i32), to=x.element)
    return [core.max_pool(x, window=window, strides=strides, padding=padding), core.add(greatest, 0.1)]


@lowers("tfl.MaxUnpooling2D", limits="strides equal to the window")
def max_unpool(x: Value, cells: Value, *, custom_options: Array) -> Value:
    _, (stride_w, stride_h, width, height) = _options(custom_options, 4)
    if (stride_h, stride_w) != (height, width):
        raise Unsupported("its strides differ from its window")
    batch, rows, columns, channels = x.shape
    numbers = core.reshape(core.iota([height * width]), (height, 1, width, 1))
    spread = (batch * rows, 1, columns, 1, channels)
    is_chosen = core.equal(core.reshape(core.cast(cells, to=i32), spread), numbers)
    result = core.select(is_chosen, core.reshape(x, spread), core.scalar(0, like=x))
    return core.reshape(result, (batch, rows * height, columns * width, channels))
