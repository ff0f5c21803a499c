"""The built-in TOSA runtime against Arm's reference model, op by op and type by type."""

import zlib

import numpy as np
import pytest

from tensorferry.errors import CannotRun
from tensorferry.ir import Block, Enum, Function, IntArray, Integer, Module, Op, Real, TensorType, Value
from tensorferry.ir.parser import parse_module
from tensorferry.ir.printer import module_text
from tensorferry.ir.types import ELEMENTS, element_of, f32, i8, i32, i48, tosa_shape
from tensorferry.runtimes.tosa import Forbidden, TosaProgram
from tensorferry.runtimes.tosa.table import KERNELS
from tensorferry.schemas.tosa import legal_types
from tests.support.cases import float32, int8, int32
from tests.support.tosa_tools import run_reference_calls, validate

IGNORE = Enum("IGNORE", "tosa.nan_mode")


class Graph:
    """Ops whose results are all outputs. Arrays are inputs, tuples are shapes, and `const` makes the rest."""

    def __init__(self, seed=""):
        self.body, self.inputs, self.results = Block(), [], []
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def noise(self, element, *shape, low=None, high=None):
        if element.is_float:
            return np.asarray(self.rng.uniform(-3 if low is None else low, high or 3, shape)).astype(element.dtype)
        least, most = element.bounds if element.bits <= 16 else (-(1 << 14), 1 << 14)
        values = self.rng.integers(least if low is None else low, high or most, shape, endpoint=True)
        return np.asarray(values).astype(element.dtype)

    def const(self, values, element):
        array, kind = np.asarray(values).astype(element.dtype), "const_shape" if element is tosa_shape else "const"
        return self.body.insert(Op(f"tosa.{kind}", (), [TensorType(element, array.shape)], {"values": array})).result

    def zero_point(self, element):
        return self.const([self.rng.integers(-128, 128) if element is i8 else 0], element)

    def operand(self, given):
        if isinstance(given, np.ndarray):
            self.inputs.append(given)
            self.body.arguments.append(Value(TensorType(element_of(given.dtype), given.shape)))
            return self.body.arguments[-1]
        return self.const(given, tosa_shape) if isinstance(given, tuple) else given

    def op(self, kind, out, *operands, results=1, **attrs):
        types = [TensorType(out, None)] * results
        attrs = {name: IntArray(value) if type(value) is tuple else value for name, value in attrs.items()}
        attrs |= {"axis": Integer(attrs["axis"], i32)} if "axis" in attrs else {}
        self.results += self.body.insert(Op(f"tosa.{kind}", [*map(self.operand, operands)], types, attrs)).results

    def run(self):
        """The module, with the shapes that the built-in runtime finds, and its outputs."""
        self.body.insert(Op("func.return", self.results))
        module = Module([Function("main", self.body)])
        outputs = TosaProgram(module, strict=False).run(self.inputs)
        for value, array in zip(self.results, outputs):
            value.type = value.type.with_shape(array.shape)
        return module, outputs


def elementwise(g, kind, *types):
    *operands, out = types
    ranges = {"log": (0.01, 9), "rsqrt": (0.01, 9), "pow": (0.1, 3), "intdiv": (-900, -1)}
    low, high = ranges.get(kind, (None, None))
    arrays = [g.noise(each, *shape, low=low, high=high) for each, shape in zip(operands, [(3, 40), (1, 40), (3, 1)])]
    if "shift" in kind:
        arrays[1] = g.noise(out, 1, 40, low=0, high=out.bits - 1)
    if kind == "intdiv":
        arrays[0] = g.noise(out, 3, 40)
    if kind in ("equal", "greater", "greater_equal"):
        arrays[0][0] = arrays[1][0]
    if out.is_float and kind in ("maximum", "minimum", "abs", "erf", "sigmoid", "tanh", "exp", "floor", "reciprocal"):
        arrays[0][0, :4] = np.nan, np.inf, -np.inf, 0
    variants = {"arithmetic_right_shift": [{"round": False}, {"round": True}], "maximum": [{}, {"nan_mode": IGNORE}]}
    for attrs in variants.get(kind.replace("minimum", "maximum"), [{}]):
        g.op(kind, out, *arrays, **attrs)


def reduction(g, kind, element, out):
    x = g.noise(element, 3, 4, 5)
    takes_nan = element.is_float and kind in ("argmax", "reduce_max", "reduce_min")
    if takes_nan:
        x[0, 1, 2] = x[1, :, 0] = np.nan
    for axis in range(3):
        g.op(kind, out, x, axis=axis)
        if takes_nan:
            g.op(kind, out, x, axis=axis, nan_mode=IGNORE)


def convolution(g, kind, element, weights, bias, *others):
    out, acc = others[-2:]
    x = g.noise(element, *((2, 5, 7, 9, 3) if kind == "conv3d" else (2, 7, 9, 3)))
    shape = {"conv3d": (6, 1, 3, 2, 3), "depthwise_conv2d": (3, 2, 3, 2)}.get(kind, (6, 3, 2, 3))
    lead = (1,) * (kind == "conv3d")
    windows = [
        {"pad": (0, 0) * len(lead) + (0, 0, 0, 0), "stride": (*lead, 1, 1), "dilation": (*lead, 1, 1)},
        {"pad": (1, 0) * len(lead) + (2, 0, 1, 2), "stride": (*lead, 2, 3), "dilation": (*lead, 2, 2)},
    ]
    if kind == "transpose_conv2d":
        windows = [{"out_pad": (0, 0, 0, 0), "stride": (1, 1)}, {"out_pad": (-1, 2, 1, -1), "stride": (2, 3)}]
    for window, biases in zip(windows, (6, 1)):
        constants = g.const(g.noise(weights, *shape), weights), g.const(g.noise(bias, biases), bias)
        g.op(kind, out, x, *constants, g.zero_point(element), g.zero_point(weights), acc_type=acc, **window)


def pool(g, kind, element, *others):
    extra = [g.zero_point(element), g.zero_point(element)] if kind == "avg_pool2d" else []
    attrs = {"acc_type": others[-1]} if extra else {}
    for window in ((3, 2), (2, 1), (1, 1, 0, 1)), ((7, 9), (1, 1), (0, 0, 0, 0)):
        g.op(
            kind,
            element,
            g.noise(element, 2, 7, 9, 8),
            *extra,
            **dict(zip(("kernel", "stride", "pad"), window)),
            **attrs,
        )


def matmul(g, kind, element, *others):
    a, b = (
        g.noise(element, 2, 3, 1200 if element.is_integer else 5),
        g.noise(element, 2, 1200 if element.is_integer else 5, 4),
    )
    g.op(kind, others[-1], a, b, g.zero_point(element), g.zero_point(element))


def transform(g, kind, *types):
    for attrs in [{"inverse": False}, {"inverse": True}] if kind == "fft2d" else [{}]:
        g.op(kind, f32, *(g.noise(f32, 2, 4, 8) for _ in types[2:]), results=2, **attrs)


def rescale(g, kind, element, _, out, __):
    wide = element is i48
    x = g.const(g.noise(element, 50, 4, low=-(1 << 40), high=1 << 40), i48) if wide else g.noise(element, 50, 4)
    for mode, channels in ("SINGLE_ROUND", 1), ("SINGLE_ROUND" if wide else "DOUBLE_ROUND", 4):
        multiplier = g.const([1 << 14, 20000, 30000, 32767][:channels], ELEMENTS["i16"]) if wide else None
        multiplier = multiplier or g.const([1 << 30, 1234567890, (1 << 31) - 1, 1 << 30][:channels], i32)
        flags = [(False, False)] + [(True, False), (False, True)] * (max(element.bits, out.bits) <= 16)
        for is_unsigned, gives_unsigned in flags:
            g.op(
                kind, out, x, multiplier, g.const(np.array([32, 38, 29, 34][:channels]) + 16 * wide, i8),
                g.zero_point(element), g.zero_point(out),
                scale32=not wide, rounding_mode=Enum(mode, "tosa.rounding_mode"), per_channel=channels > 1,
                input_unsigned=is_unsigned, output_unsigned=gives_unsigned,
            )  # fmt: skip


def resize(g, kind, element, out):
    modes = ["BILINEAR"] * (element.is_float or out is not element) + ["NEAREST_NEIGHBOR"] * (out is element)
    for mode in modes:
        for sampling in ((4, 2, 4, 2), (-1, -1), (1, 1)), ((3, 4, 7, 3), (0, 0), (0, -1)):
            g.op(kind, out, g.noise(element, 2, 5, 5, 3), *sampling, mode=Enum(mode, "tosa.resize_mode"))


def other(g, kind, element, *others):
    out, x = others[-1], g.noise(element, 2, 6, 4)
    bounds = [Real(each, element) if element.is_float else Integer(each, element) for each in (-1, 2)]
    match kind:
        case "cast":
            extremes = (
                np.resize([0.5, 1.5, 2.5, -0.5, -1.5, 300, -4e4, 6e4], 48).reshape(x.shape).astype(element.dtype)
                if element.is_float
                else x
            )
            g.op(kind, out, x)
            g.op(kind, out, extremes)
        case "clamp":
            g.op(kind, out, x, min_val=bounds[0], max_val=bounds[1])
        case "concat":
            g.op(kind, out, x, x[:, :2].copy(), axis=1)
        case "gather":
            g.op(kind, out, x, g.noise(i32, 2, 9, low=0, high=5))
        case "identity":
            g.op(kind, out, x if element.bits in (1, 8, 16, 32) else g.const(x, element))
        case "mul":
            for shift in (0, 7) if element is i32 else (0,):
                g.op(kind, out, x, g.noise(element, 1, 6, 1), g.const([shift], i8))
        case "negate":
            g.op(kind, out, x, g.zero_point(element), g.zero_point(element))
        case "pad":
            g.op(kind, out, x, (0, 1, 2, 0, 1, 1), g.const([1], element))
        case "reshape":
            g.op(kind, out, x, (8, 6))
        case "reverse":
            g.op(kind, out, x, axis=1)
        case "scatter":
            g.op(kind, out, x, int32([[5, 0], [1, 2]]), g.noise(element, 2, 2, 4))
        case "slice":
            g.op(kind, out, x, (1, 2, 0), (1, 3, 4))
        case "table":
            g.op(kind, out, x, g.const(g.noise(element, 256) if element is i8 else g.noise(element, 513) // 2, element))
        case "tile":
            g.op(kind, out, x, (2, 1, 3))
        case "transpose":
            g.op(kind, out, x, perms=IntArray((2, 0, 1), i32))


FAMILIES = {
    reduction: "argmax reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum",
    convolution: "conv2d conv3d depthwise_conv2d transpose_conv2d",
    pool: "avg_pool2d max_pool2d",
    matmul: "matmul",
    transform: "fft2d rfft2d",
    rescale: "rescale",
    resize: "resize",
    other: "cast clamp concat gather identity mul negate pad reshape reverse scatter slice table tile transpose",
}
KINDS = sorted(legal_types().keys() - {"const", "variable_read", "variable_write"})


def assert_agrees(module, calls, answers, folder):
    (path := folder / "model.mlir").write_text(module_text(module))
    validate(path)
    for expected, actual in zip(run_reference_calls(path, calls), answers, strict=True):
        for wanted, got, value in zip(expected, actual, module.main.body.results, strict=True):
            elements = {each.element.name for each in (*value.op.operands, value)} if value.op else set()
            share = 0.03 if "bf16" in elements else 0.005 if "f16" in elements else 1e-5
            share *= value.element.is_float
            scale = np.abs(np.nan_to_num(wanted.astype(float), posinf=0, neginf=0)).max()
            np.testing.assert_allclose(
                got.astype(float), wanted.astype(float), share, share * scale, err_msg=str(value.op)
            )


def test_every_op_of_the_specification_has_a_kernel():
    assert sorted(KERNELS) == [f"tosa.{kind}" for kind in KINDS]


@pytest.mark.parametrize("kind", KINDS)
def test_an_op_agrees_with_the_reference_model_on_all_its_types(kind, tmp_path):
    graph = Graph(kind)
    build = next((family for family, kinds in FAMILIES.items() if kind in kinds.split()), elementwise)
    for signature in legal_types()[kind]:
        if "i4" not in signature:  # the reference model fails on these constants, or reads zeros
            build(graph, kind, *map(ELEMENTS.get, signature))
    module, outputs = graph.run()
    assert_agrees(module, [graph.inputs], [outputs], tmp_path)


DOUBLING = """
tosa.variable @total = dense<1.0> : tensor<2xf32>
func.func @main(%x: tensor<2xf32>, %n: tensor<i32>) -> tensor<2xf32> {
  %old = "tosa.variable_read"() <{name = "total"}> : () -> tensor<2xf32>
  %loop:2 = "tosa.while_loop"(%n, %x) ({
  ^bb0(%i: tensor<i32>, %y: tensor<2xf32>):
    %zero = "tosa.const"() <{values = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %more = "tosa.greater"(%i, %zero) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tosa.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %y: tensor<2xf32>):
    %one = "tosa.const"() <{values = dense<1> : tensor<i32>}> : () -> tensor<i32>
    %next = "tosa.sub"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %twice = "tosa.add"(%y, %y) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "tosa.yield"(%next, %twice) : (tensor<i32>, tensor<2xf32>) -> ()
  }) : (tensor<i32>, tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
  %idle = "tosa.equal"(%n, %loop#0) : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %new = "tosa.cond_if"(%idle, %old, %loop#1) ({
  ^bb0(%a: tensor<2xf32>, %b: tensor<2xf32>):
    %less = "tosa.sub"(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "tosa.yield"(%less) : (tensor<2xf32>) -> ()
  }, {
  ^bb0(%a: tensor<2xf32>, %b: tensor<2xf32>):
    %sum = "tosa.add"(%a, %b) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "tosa.yield"(%sum) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  "tosa.variable_write"(%new) <{name = "total"}> : (tensor<2xf32>) -> ()
  return %new : tensor<2xf32>
}"""


def test_loops_branches_and_variables_agree(tmp_path):
    module, calls = parse_module(DOUBLING), [[float32([1, 2]), int32(count)] for count in (3, 0, 1)]
    program = TosaProgram(module)
    answers = [program.run(arrays) for arrays in calls]
    assert [answer.tolist() for (answer,) in answers] == [[9, 17], [8, 15], [10, 19]]
    assert_agrees(module, calls, answers, tmp_path)


def scaled(g, x, shift):
    zero, flags = g.const([0], i32), dict.fromkeys(("per_channel", "input_unsigned", "output_unsigned"), False)
    g.op(
        "rescale",
        i32,
        x,
        g.const([1 << 30], i32),
        g.const([shift], i8),
        zero,
        zero,
        scale32=True,
        rounding_mode="SINGLE_ROUND",
        **flags,
    )


ROWS = int8([[[1], [2]]])
FORBIDDEN = {
    "does not fit in 32 bits": lambda g: g.op("add", i32, int32([2**31 - 1]), int32([1])),
    "same rank": lambda g: g.op("add", f32, float32([[1]]), float32([1])),
    "do not fit together": lambda g: g.op("add", f32, float32([1, 2]), float32([1, 2, 3])),
    "divides by zero": lambda g: g.op("intdiv", i32, int32([1]), int32([0])),
    "negative number": lambda g: g.op("pow", f32, float32([-2]), float32([2])),
    "power of zero": lambda g: g.op("pow", f32, float32([0]), float32([0])),
    "shift outside 0 to 7": lambda g: g.op("logical_left_shift", i8, int8([1]), int8([8])),
    "cast of NaN": lambda g: g.op("cast", i32, float32([np.nan])),
    "out of range": lambda g: g.op("gather", i8, ROWS, int32([[-1]])),
    "repeated": lambda g: g.op("scatter", i8, ROWS, int32([[1, 1]]), ROWS),
    "reaches outside": lambda g: g.op("slice", i8, int8([1, 2]), (1,), (2,)),
    "stride must divide": lambda g: g.op(
        "max_pool2d", i8, np.ones((1, 5, 5, 1), "i1"), kernel=(2, 2), stride=(2, 2), pad=(0,) * 4
    ),
    "only int8 may have a zero point": lambda g: g.op("negate", i32, int32([1]), g.const([1], i32), g.const([0], i32)),
    "shift outside 2 to 62": lambda g: scaled(g, int32([1]), 63),
    "too large for its shift": lambda g: scaled(g, int32([512]), 10),
    "powers of two": lambda g: g.op("rfft2d", f32, np.ones((1, 1, 6), "f4"), results=2),
}


@pytest.mark.parametrize(("words", "build"), FORBIDDEN.items(), ids=FORBIDDEN)
def test_what_the_specification_forbids_is_refused(words, build):
    build(graph := Graph())
    with pytest.raises(Forbidden, match=words):
        graph.run()


def test_illegal_types_wrong_shapes_and_wrong_inputs_are_refused():
    (graph := Graph()).op("add", i8, int8([1]), int8([2]))
    module, _ = graph.run()
    with pytest.raises(Forbidden, match=r"no tosa\.add on the types"):
        TosaProgram(module)
    with pytest.raises(CannotRun, match="is given int32"):
        TosaProgram(module, strict=False).run([int32([1]), int32([2])])
    graph.results[0].type = TensorType(i8, (2,))
    with pytest.raises(Forbidden, match="is declared as"):
        TosaProgram(module, strict=False).run(graph.inputs)
