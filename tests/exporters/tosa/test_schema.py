"""The table of legal types, held against Arm's validator."""

import io
import re
import subprocess

import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.errors import CannotConvert
from tensorferry.ir import Enum, Integer, Real, TensorType, Variable, build
from tensorferry.ir.printer import module_text
from tensorferry.ir.types import ELEMENTS, f32, i8, i16, i32, i48, tosa_shape
from tensorferry.ops.fixed_point import leading_zeros, rescale, table
from tensorferry.ops.signal import dft, real_dft
from tensorferry.schemas.tosa import Requirements, legal_types, requirements, type_problem
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.text import write_tosa
from tests.support.core_graphs import core_module, legalized, sample
from tests.support.tosa_tools import TARGET

NAMES = ("i1", "i4", "i8", "i16", "i32", "i48", "i64", "f16", "bf16", "f32")


def every_op(x, n, byte, flags):
    kernel, sliding = core.const(sample(2, 1, 1, 2)), {"strides": (1, 1), "dilations": (1, 1)}
    pool = {"window": (2, 2), "strides": (1, 1), "padding": "same"}
    volume, row = core.reshape(x, (1, 1, 2, 2, 2)), core.reshape(n, [8])
    return [
        *(
            getattr(core, op)(x)
            for op in [
                "abs_",
                "ceil",
                "cos",
                "erf",
                "exp",
                "floor",
                "log",
                "neg",
                "sigmoid",
                "sin",
                "sqrt",
                "tanh",
                "relu",
            ]
        ),
        *(
            getattr(core, op)(n, n)
            for op in ["add", "sub", "div", "minimum", "maximum", "shift_left", "shift_right", "greater_equal"]
        ),
        *(getattr(core, f"bitwise_{op}")(n, n) for op in ("and", "or", "xor")),
        *(getattr(core, f"reduce_{op}")(x, axes=(1,)) for op in ("sum", "product", "min", "max")),
        *(core.reduce_all(flags, axes=(0,)), core.reduce_any(flags, axes=(0,)), core.logical_xor(flags, flags)),
        *(core.pow_(x, x), core.argmax(x, axis=1), core.bitwise_not(n), core.cast(n, to=f32), leading_zeros(n)),
        *(core.max_pool(x, **pool), core.average_pool(x, **pool), core.matmul(x, x), *dft(x, x, inverse=False)),
        *(
            core.conv(x, kernel, padding="same", **sliding),
            core.conv_transpose(x, kernel, crops=((0, 0),) * 2, **sliding),
        ),
        core.conv(x, core.const(sample(2, 1, 1, 1)), padding="same", groups=2, **sliding),
        core.conv(volume, core.const(sample(2, 1, 1, 1, 2)), strides=(1,) * 3, dilations=(1,) * 3, padding="same"),
        *(core.concat(x, x, axis=0), core.pad_axis(x, 0, 1, 1), core.reverse(x, axes=(1,)), core.narrow(x, 1, 0, 1)),
        *(
            core.tile(x, [2] * 4),
            core.move_axis(x, 1, 2),
            core.gather(x, n, axis=0),
            core.scatter(row, *[core.narrow(row, 0, 0, 1)] * 2),
        ),
        core.resize(x, (4, 4), mode="linear", align_corners=False, half_pixel=False),
        *(table(byte, core.const(sample(256, dtype="int8"))), core.shift_right(core.cast(byte, to=ELEMENTS["ui8"]), 1)),
        *(rescale(n, multipliers=(1 << 30,), shifts=(30,), to=i8), *real_dft(x)),
    ]


def retyped(op, signature):
    """A module of the same op on other element types."""
    elements = [ELEMENTS[name] for name in signature]
    attrs, made = dict(op.attrs), []
    if "acc_type" in attrs:
        attrs["acc_type"] = elements.pop()
    if op.kind == "concat":
        elements.insert(0, elements[0])
    if op.kind == "rescale":
        attrs["scale32"] = elements[0] is not i48
        elements[1:1] = (i32 if attrs["scale32"] else i16), i8
    if op.kind == "clamp":
        attrs = {name: (Real if elements[0].is_float else Integer)(0, elements[0]) for name in ("min_val", "max_val")}
    if op.kind == "resize" and elements[0] is elements[1]:
        attrs["mode"] = Enum("NEAREST_NEIGHBOR", attrs["mode"].kind)
    if op.kind == "const":
        attrs["values"] = np.zeros(op.result.shape, elements[0].dtype)

    def function():
        rest, operands = iter(elements), []
        for old in op.operands:
            if old.element is tosa_shape:
                operands.append(tosa.shape(old.constant))
            else:
                element = next(rest)
                operands.append(tosa.full(0, element, (513,) if old.shape == (256,) and element is i16 else old.shape))
        made.append(build(op.name, operands, [old.type.with_element(next(rest)) for old in op.results], attrs))
        return []

    module = core_module(function)
    if "name" in attrs:
        module.variables = {attrs["name"]: Variable(TensorType(elements[0], (2,)), None)}
    return module, made[0]


def rejected(modules):
    """The positions of those that the validator refuses."""
    texts = [module_text(module) for module in modules]
    starts = np.cumsum([0, *(text.count("\n") + 1 for text in texts)])
    command = [
        "tosa-opt",
        "--split-input-file",
        f"--tosa-attach-target={TARGET}",
        "--tosa-validate=strict-op-spec-alignment",
    ]
    errors = subprocess.run(command, input="// -----\n".join(texts), capture_output=True, text=True).stderr
    lines = map(int, re.findall(r"^<stdin>:(\d+):\d+: error:", errors, re.MULTILINE))
    return {int(np.searchsorted(starts, line, "right")) - 1 for line in lines}


def test_the_table_is_the_validators():
    def function(*inputs):
        core.write_state("v", state := core.read_state("v", TensorType(f32, (2,))))
        return [state, inputs[0], *every_op(*inputs)]

    inputs = sample(1, 2, 2, 2), sample(1, 2, 2, 2, dtype="int32"), sample(2, dtype="int8"), sample(2, dtype="bool")
    module = legalized(core_module(function, *inputs, variables={"v": Variable(TensorType(f32, (2,)), None)}))
    examples = {op.kind: op for op in module.walk()}
    cases = {}
    for kind, signatures in legal_types().items():
        for signature in signatures:
            for old, new in ((old, new) for old in set(signature) for new in NAMES):
                changed = tuple(new if name == old else name for name in signature)
                if (kind, changed) not in cases:
                    cases[kind, changed] = retyped(examples[kind], changed)
    refused = rejected(module for module, _ in cases.values())
    verdicts = {key: (at in refused, bool(type_problem(op))) for at, (key, (_, op)) in enumerate(cases.items())}
    disputed = {key: theirs for key, (theirs, ours) in verdicts.items() if theirs != ours}
    assert not disputed, "\n".join(map(str, disputed.items()))


def test_illegal_types_are_not_written():
    file = io.BytesIO()
    with pytest.raises(CannotConvert, match=r"no tosa\.add on the types \(i8, i8, i8\)"):
        write_tosa(core_module(lambda x: tosa.binary("add", x, x), sample(2, dtype="int8")), file)
    assert not file.getvalue()


def rounded_twice(x):
    return rescale(x, multipliers=(1 << 30,), shifts=(40,), double_round=True, to=i8)


def nested(x, depth):
    if not depth:
        return core.exp(x)
    return core.if_else(core.less(x, depth), lambda: [nested(x, depth - 1)], lambda: [x])[0]


NEEDS = {
    "floats": (core.exp, sample(2), (("pro_fp",), (), "8k")),
    "integers": (rounded_twice, sample(2, dtype="int32"), (("pro_int",), ("doubleround",), "8k")),
    "int16": (core.relu, sample(2, dtype="int16"), (("pro_int",), ("int16",), "8k")),
    "a loop": (lambda x: core.remainder(x, 3), sample(2), (("pro_fp",), ("controlflow",), "8k")),
    "5 branches deep": (lambda x: nested(x, 5), sample(), (("pro_fp",), ("controlflow",), "8k")),
    "6 branches deep": (lambda x: nested(x, 6), sample(), (("pro_fp",), ("controlflow",), "none")),
    "rank 7": (core.exp, sample(*[1] * 7), (("pro_fp",), (), "none")),
    "a wide window": (
        lambda x: core.max_pool(x, window=(9000,), strides=(1,), padding="same"),
        sample(1, 9000, 1),
        (("pro_fp",), (), "none"),
    ),
}


@pytest.mark.parametrize(("function", "array", "needs"), NEEDS.values(), ids=NEEDS)
def test_requirements(function, array, needs):
    assert requirements(legalized(core_module(function, array))) == Requirements(*needs)
