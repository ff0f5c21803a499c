"""The core ops, which every source is lowered to and every target is written from.

Use them as `from tensorferry import ops as core`. The families that most models need are gathered here. The others are
imported from their own modules, where they are used.
"""

# fmt: off
# isort: off
from tensorferry.ops.activations import (
    elu, expm1, gelu, hard_sigmoid, hard_swish, layer_norm, leaky_relu, log1p, log_softmax, prelu, relu, selu,
    softmax, softplus,
)
from tensorferry.ops.arithmetic import (
    floor_div, floor_mod, remainder, round_half_away, round_half_even, sign, square, truncate,
)
from tensorferry.ops.control import if_else, read_state, while_loop, write_state
from tensorferry.ops.definition import Sizes, const
from tensorferry.ops.elementwise import (
    abs_, add, bitwise_and, bitwise_not, bitwise_or, bitwise_xor, cast, ceil, clamp, cos, div, equal, erf, exp,
    floor, greater, greater_equal, less, less_equal, log, logical_and, logical_not, logical_or, logical_xor,
    maximum, minimum, mul, neg, not_equal, pow_, reciprocal, rsqrt, select, shift_left, shift_right, sigmoid, sin,
    sqrt, sub, tanh,
)
from tensorferry.ops.indexing import flat_indices, gather, gather_nd, iota, scatter
from tensorferry.ops.linear import conv, conv_transpose, dense, matmul
from tensorferry.ops.measuring import size_value, vector
from tensorferry.ops.operands import axes_of, axis_in, axis_of, constant, entries, integer, integers, scalar
from tensorferry.ops.pooling import average_pool, max_pool
from tensorferry.ops.reductions import (
    argmax, cumsum, mean, reduce_all, reduce_any, reduce_max, reduce_min, reduce_product, reduce_sum, scan, top_k,
)
from tensorferry.ops.resizing import resize
from tensorferry.ops.shapes import (
    assume_shape, broadcast_to, concat, full, merged, mirror_pad, move_axis, narrow, pad, pad_axis, replaced, reshape,
    reverse, shape_of, slice_, split, squeeze, stack, tile, transpose, unsqueeze, with_rank,
)

__all__ = [
    "Sizes", "abs_", "add", "argmax", "assume_shape", "average_pool", "axes_of", "axis_in", "axis_of", "bitwise_and",
    "bitwise_not", "bitwise_or", "bitwise_xor", "broadcast_to", "cast", "ceil", "clamp", "concat", "const",
    "constant", "conv", "conv_transpose", "cos", "cumsum", "dense", "div", "elu", "entries", "equal", "erf", "exp",
    "expm1", "flat_indices", "floor", "floor_div", "floor_mod", "full", "gather", "gather_nd", "gelu", "greater",
    "greater_equal", "hard_sigmoid", "hard_swish", "if_else", "integer", "integers", "iota", "layer_norm",
    "leaky_relu", "less", "less_equal", "log", "log1p", "log_softmax", "logical_and", "logical_not", "logical_or",
    "logical_xor", "matmul", "max_pool", "maximum", "mean", "merged", "minimum", "mirror_pad", "move_axis", "mul",
    "narrow", "neg", "not_equal", "pad", "pad_axis", "pow_", "prelu", "read_state", "reciprocal", "reduce_all",
    "reduce_any", "reduce_max", "reduce_min", "reduce_product", "reduce_sum", "relu", "remainder", "replaced",
    "reshape", "resize", "reverse", "round_half_away", "round_half_even", "rsqrt", "scalar", "scan", "scatter",
    "select", "selu", "shape_of", "shift_left", "shift_right", "sigmoid", "sign", "sin", "size_value", "slice_",
    "softmax", "softplus", "split", "sqrt", "square", "squeeze", "stack", "sub", "tanh", "tile", "top_k",
    "transpose", "truncate", "unsqueeze", "vector", "while_loop", "with_rank", "write_state",
]
