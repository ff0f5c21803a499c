"""Float `tfl.*` ops, with a range for each tensor, become integer `tfl.*` ops. Nothing is measured or chosen here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tensorferry.errors import Blocker
from tensorferry.ir import Array, Block, Builder, Element, Function, Module, Op, Quantization, TensorType, Value, build
from tensorferry.ir.builder import current
from tensorferry.ir.types import i8, i16, i32, i64
from tensorferry.quantizer import kinds
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS, is_activation, is_float
from tensorferry.quantizer.steps import MOST_WEIGHT, Range, as_rows, from_rows, steps_for, stored, union, weight_scales
from tensorferry.rewrite.blockers import grouped

Encoding = tuple[Element, Quantization]
Variables = dict[tuple[str, str] | None, Encoding]


class Plan:
    """How to quantize the ops of `@main`.

    An op that only moves values keeps the steps of its operand, so its result needs no range. A constant needs none
    either. A variable takes the range of what is first read from it, or else of what is first assigned to it.
    """

    __slots__ = ("ranges", "scales", "wide", "wide_ranges", "floats", "is_for_exact")

    def __init__(
        self,
        ranges: Mapping[Value, Range],
        scales: Mapping[Value, Array] = {},
        wide: Iterable[Op] = (),
        wide_ranges: Mapping[Value, Range] = {},
        floats: Iterable[Op] = (),
        is_for_exact: bool = False,
    ) -> None:
        self.ranges = dict(ranges)
        self.scales = dict(scales)  # of a layer's weights, where they are given: one, or one for each channel
        self.wide = set(wide)  # these work on int16, and all others on int8
        self.wide_ranges = dict(wide_ranges)  # where a tensor has another range as int16
        self.floats = set(floats)  # these stay as they are
        self.is_for_exact = is_for_exact  # the arithmetic will be written out, as in TOSA, and not run by LiteRT


def to_integers(module: Module, plan: Plan) -> list[Blocker]:
    """Quantize `@main`, keeping its interface float. Returns the ops that stay float for lack of a kernel or range."""
    main, variables = module.main, Variables()
    rewriter = _Rewriter(plan, variables)
    module.functions[main.name] = rewriter.function(main)
    for op in main.body.walk("tfl.CALL_ONCE"):  # it gives the variables their first values
        name = op.attrs["init_subgraph_index"].name
        module.functions[name] = _Rewriter(Plan({}), variables).function(module.functions[name])
    return grouped((op.origin or (op.kind, "?"), reason, "") for op, reason in rewriter.left.items())


class _NoRange(Exception):
    pass


def _encoding_of(value: Value) -> Encoding | None:
    return (value.element, value.type.quantization) if value.type.quantization else None


def _typed(value: Value, encoding: Encoding) -> TensorType:
    return TensorType(encoding[0], value.type.shape, encoding[1])


def _constant(array: Array, element: Element, steps: Quantization) -> Value:
    return build("tfl.const", (), [TensorType(element, array.shape, steps)], {"value": array}).result


class _Rewriter:
    def __init__(self, plan: Plan, variables: Variables) -> None:
        self.plan, self.variables = plan, variables
        self.left: dict[Op, str] = {}
        self._made: dict[Value, Value] = {}  # the new value for each old one
        self._forms: dict[tuple[Value, Encoding | None], Value] = {}  # each old value in the encodings that are read
        self._weights: dict[tuple[Value, bytes], Value] = {}

    def function(self, old: Function) -> Function:
        block = Block(argument.type for argument in old.body.arguments)
        for before, after in zip(old.body.arguments, block.arguments):
            self._made[before], after.source = after, before.source
        with Builder(block) as builder:
            for op in old.body:
                builder.origin = op.origin
                if op.name not in ("tfl.const", "tfl.no_value"):  # they are made where they are read
                    for before, after in zip(op.results, self._rewritten(op)):
                        self._made[before] = after
                        after.source = after.source or before.source
        return old.with_body(block)

    def _rewritten(self, op: Op) -> Sequence[Value]:
        if kinds.touches_floats(op) and not kinds.is_at_an_end(op) and op not in self.plan.floats:
            try:
                if (reason := kinds.why_float(op)) is None:
                    return self._on_integers(op, self._element(op))
            except _NoRange:
                reason = "the range of its values is not known"
            self.left[op] = reason
        return self._rebuilt(op, [self._read(each, None) for each in op.operands], None)

    def _element(self, op: Op) -> Element:
        return i16 if op in self.plan.wide and op.kind not in kinds.ONLY_INT8 else i8

    def _rebuilt(self, op: Op, operands: Sequence[Value], result: Encoding | None, **attrs: object) -> list[Value]:
        types = [_typed(each, result) if result and is_float(each) else each.type for each in op.results]
        return build(op.name, operands, types, op.attrs | attrs).results

    def _range(self, value: Value, element: Element) -> Range:
        known = (element is i16 and self.plan.wide_ranges.get(value)) or self.plan.ranges.get(value)
        if known:
            return known
        if value.constant is not None:
            return Range.of(value.constant)
        if value.op and value.op.kind in kinds.KEEP_STEPS:
            return union(self._range(each, element) for each in value.op.operands if is_float(each))
        raise _NoRange

    def _natural(self, value: Value, element: Element) -> Encoding:
        """The steps that a value already has at this width, or else those of its range."""
        own = _encoding_of(self._made[value]) if value in self._made else None
        return own if own and own[0] is element else (element, steps_for(self._range(value, element), element))

    def _read(self, value: Value, encoding: Encoding | None) -> Value:
        """The new form of an old value in this encoding, or in its old type if the encoding is None."""
        encoding = encoding if is_float(value) else None
        if (value, encoding) not in self._forms:
            self._forms[value, encoding] = self._converted(value, encoding)
        return self._forms[value, encoding]

    def _converted(self, value: Value, encoding: Encoding | None) -> Value:
        if encoding and value.constant is not None:
            return _constant(stored(value.constant, encoding[1], encoding[0]), *encoding)
        if value.op and value not in self._made:
            return current().block.insert(value.op.clone()).result
        made = self._made[value]
        if not is_float(value) or _encoding_of(made) == encoding:
            return made
        if encoding is None:
            return build("tfl.DEQUANTIZE", [made], [value.type]).result
        if is_float(made) and len(value.users) > 1:  # it is quantized only once, so the interface can become integers
            widest = self._natural(value, i16 if i16 in map(self._element, value.users) else i8)
            made = made if encoding == widest else self._read(value, widest)
        return build("tfl.QUANTIZE", [made], [_typed(value, encoding)]).result

    def _on_integers(self, op: Op, element: Element) -> Sequence[Value]:
        if op.kind in LAYERS:
            return self._layer(op, element)
        if op.kind == "CAST":
            return self._cast(op, element)
        if op.kind in kinds.MEASURES:
            return self._rebuilt(op, [self._made.get(each) or self._read(each, None) for each in op.operands], None)
        floats = [each for each in op.operands if is_float(each)]
        if op.kind in kinds.KEEP_STEPS | kinds.VARIABLES:
            shared = self._shared(op, floats, element)
            return self._rebuilt(op, [self._read(each, shared) for each in op.operands], shared)
        encodings = {each: self._natural(each, element) for each in floats}
        finest = kinds.FINEST.get(op.kind, 0) * max(steps.scales[0] for _, steps in encodings.values())
        steps = kinds.FIXED_STEPS.get((op.kind, element)) or steps_for(self._range(op.result, element), element, finest)
        operands = [self._read(each, encodings.get(each)) for each in op.operands]
        any_scale = {"pot_scale_int16": False} if op.kind in ("ADD", "SUB") and element is i16 else {}
        return self._rebuilt(op, operands, (element, steps), **any_scale)

    def _shared(self, op: Op, floats: list[Value], element: Element) -> Encoding:
        """The steps of an op that cannot change them."""
        if op.kind in kinds.VARIABLES:
            if (variable := kinds.variable_of(op)) not in self.variables:
                self.variables[variable] = self._natural((*floats, *op.results)[0], element)
            return self.variables[variable]
        if len(floats) == 1:
            return self._natural(floats[0], element)
        if all(map(is_activation, floats)) and len(own := {self._natural(each, element) for each in floats}) == 1:
            return own.pop()
        covered = [op.result] if is_float(op.result) else floats
        return element, steps_for(union(self._range(each, element) for each in covered), element)

    def _cast(self, op: Op, element: Element) -> Sequence[Value]:
        """A cast of integers to floats becomes a cast to a quantized type with scale 1."""
        whole = i8 if self._range(op.result, i16).reach <= i8.bounds[1] and element is i8 else i16
        if self._range(op.result, i8).reach > i16.bounds[1]:
            raise _NoRange
        encoding = whole, Quantization((1.0,), (0,))
        self._made[op.result], *_ = self._rebuilt(op, [self._read(op.operands[0], None)], encoding, out_data_type=whole)
        return [self._read(op.result, (element, steps_for(self._range(op.result, element), element)))]

    def _layer(self, op: Op, element: Element) -> Sequence[Value]:
        layer, old = LAYERS[op.kind], op.operands[WEIGHTS]
        result = element, steps_for(self._range(op.result, element), element)
        x = self._natural(op.operands[layer.input], element)
        assert old.constant is not None
        rows, bias = as_rows(old.constant, layer.axis), kinds.bias_of(op)
        sums = np.broadcast_to(np.float64(0) if bias is None else bias.astype(np.float64), len(rows)) / x[1].scales[0]

        # A channel whose weights are all but zero gets coarser ones, so that its bias fits beside its sums.
        scales = np.broadcast_to(self.plan.scales[old] if old in self.plan.scales else weight_scales(rows), len(rows))
        scales = np.maximum(scales, np.abs(sums) / 2.0**30).astype(np.float32)
        scales = np.maximum(scales, np.float32(2.0**-31 * result[1].scales[0] / x[1].scales[0]))  # and its multiplier
        weights = self._layer_weights(old, rows, scales, layer.axis)
        offsets = np.rint(sums / scales)
        sum_element = i32 if element is i8 else i64 if self.plan.is_for_exact else _sum_element(op, weights, offsets)
        sum_steps = _per_channel(scales * np.float32(x[1].scales[0]), 0)

        operands = [weights if each is old else self._read(each, x) for each in op.operands[: layer.bias]]
        operands.append(_constant(offsets.astype(sum_element.dtype), sum_element, sum_steps))
        return self._rebuilt(op, operands, result)

    def _layer_weights(self, old: Value, rows: Array, scales: Array, axis: int) -> Value:
        key = old, scales.tobytes()
        if key not in self._weights:
            integers = np.clip(np.rint(rows / scales[:, None]), -MOST_WEIGHT, MOST_WEIGHT).astype(np.int8)
            self._weights[key] = _constant(from_rows(integers, old.static_shape, axis), i8, _per_channel(scales, axis))
        return self._weights[key]


def _per_channel(scales: Array, axis: int) -> Quantization:
    scales = scales[:1] if (scales == scales[0]).all() else scales  # more kernels accept a single scale
    return Quantization(tuple(scales.tolist()), (0,) * len(scales), axis if len(scales) > 1 else None)


def _sum_element(op: Op, weights: Value, offsets: Array) -> Element:
    """The bias type of an int16 layer. int32 selects LiteRT's fast kernels, so it is used where no sum can overflow."""
    assert weights.constant is not None
    if op.kind not in ("CONV_2D", "FULLY_CONNECTED"):
        return i64
    reach = np.abs(as_rows(weights.constant, 0)).sum(axis=1, dtype=np.int64) * 2.0**15 + np.abs(offsets)
    return i32 if reach.max(initial=0) <= i32.bounds[1] else i64
