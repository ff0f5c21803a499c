"""The walk that turns core ops into TOSA ops, and what it does for all of them alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import NotKnown, TensorferryError, Unsupported
from tensorferry.ir import Builder, Module, Op, Origin, TensorType, Value
from tensorferry.ir.builder import current
from tensorferry.ir.types import i48
from tensorferry.ops.definition import CORE_OPS
from tensorferry.rewrite.blockers import BLOCKED, mark_blocked
from tensorferry.rewrite.passes import graph_pass, import_all
from tensorferry.rewrite.rules import Rule
from tensorferry.rewrite.translator import Attributes, Returned, Translator, translator
from tensorferry.schemas.tosa import DTYPE, MAX_RANK
from tensorferry_exporters.tosa import builders as tosa
from tensorferry_exporters.tosa.interface import hint_to_fix, open_input
from tensorferry_exporters.tosa.ranges import NARROWED, NEED_ONLY_LOW_BITS, Ranges
from tensorferry_exporters.tosa.storage import can_store, storage
from tensorferry_exporters.tosa.table import legalizes

_CUT_OFF = "end the model before it with --output"
_TOO_WIDE = "TOSA 1.0 has no 64-bit integers, and these values may not fit in 32 bits"
_OPEN_RESULT = "the size of its result depends on the data"
_CHANGING = "its values change size between rounds or branches"
_EMPTY = "it has no entries, and TOSA has no empty tensors"
_TAKE_INT48 = ("core.cast", "core.conv", "core.conv_transpose", "core.dense", "core.rescale", "core.reshape")


def _is_empty(value: Value) -> bool:
    return 0 in value.shape


def _no_such_type(value: Value) -> str:
    return f"TOSA has no {value.element!r} values"


class Legalizer(Translator[Value]):
    """A refusal that may only follow from an earlier one is raised as `NotKnown`, so that it is not listed twice."""

    rules = legalizes

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.disabled = frozenset()  # a core op cannot stay in the file
        self.ranges = Ranges()
        self.ordinary: set[TensorType] = set()  # the types seen so far that need no special care
        self.stands_for: dict[Value, Value] = {}  # the results of running expansions, and what they replace
        self.input_names = {value: name for name, value in module.main.inputs}
        self.output_names = {value: name for name, value in module.main.outputs}
        self.refused_inputs: list[Value] = []
        self.has_high_ranks = self.has_lost_sizes = False

    def translate(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if op.name == "core.const":
            return [tosa.const(op.attrs["value"], storage(op.results[0].element))]
        if op.name == BLOCKED:
            self.has_lost_sizes = True
            return self.without_rule(op, operands)
        if not op.name.startswith("core."):
            return self.keep(op, operands)
        ordinary = self.ordinary
        if any(value.type not in ordinary for value in (*op.operands, *op.results)):
            self.check_types(op)
            if not op.regions and op.results and (results := self.of_empty_tensors(op)) is not None:
                return results
        results = super().translate(op, operands)
        if op.regions or (op.results and op.results[0].type.element.bits >= 32):
            self.ranges.infer(op)
        return results

    def nothing(self, empty: Value) -> Value:
        """What stands for an empty tensor: a constant that no TOSA op reads."""
        self.ranges.assume(empty, (0, 0))
        return tosa.full(0, storage(empty.element), empty.shape)

    def check_types(self, op: Op) -> None:
        declared = CORE_OPS.get(op.name)
        has_no_rule = declared and not declared.decompose and op.name not in legalizes.by_root
        if has_no_rule and op.name != core.shape_of.name and not all(result.type.is_static for result in op.results):
            raise Unsupported(_OPEN_RESULT, _CUT_OFF)  # whatever the sizes of its inputs
        for value in op.operands:
            if not can_store(value.element):
                raise NotKnown(_no_such_type(value), _CUT_OFF)
            if not value.type.is_static:
                raise NotKnown("the size of its input depends on the data", _CUT_OFF)
            if value.element is i48 and op.name not in _TAKE_INT48:
                raise Unsupported("TOSA can only rescale its 48-bit sums")
        for value in op.results:
            if not can_store(value.element):
                raise Unsupported(_no_such_type(value), _CUT_OFF)
            if not value.type.is_static:
                raise NotKnown(_CHANGING if op.regions else _OPEN_RESULT, _CUT_OFF)
        for value in (*op.operands, *op.results):
            self.has_high_ranks |= value.rank >= MAX_RANK  # a rule may add an axis
            if value.element is not i48 and not _is_empty(value):
                self.ordinary.add(value.type)

    def of_empty_tensors(self, op: Op) -> Sequence[Value] | None:
        """The results of an op that gives empty tensors or works on one. None for any other op."""
        if all(map(_is_empty, op.results)):
            return list(map(self.nothing, op.results))
        if not op.operands or not _is_empty(op.operands[0]) or op.name in ("core.concat", "core.pad"):
            return None

        def on_constants(*operands: Value, **attrs: Any) -> Any:
            arrays = [np.zeros(x.static_shape, x.element.dtype) if _is_empty(x) else None for x in operands]
            known = [x if array is None else core.const(array, x.element) for x, array in zip(operands, arrays)]
            result = CORE_OPS[op.name].create(known, attrs)
            return NotImplemented if result.defined_by(op.name) else result

        results = self.expand(op, on_constants, op.attrs)
        return self.without_rule(op, []) if results is NotImplemented else results

    def apply(self, rule: Rule, op: Op, operands: list[Value]) -> Returned[Value]:
        if not rule.expands and op.name not in NEED_ONLY_LOW_BITS:
            self.require_fit(*op.operands)
        return super().apply(rule, op, operands)

    def require_fit(self, *values: Value) -> None:
        if not all(map(self.ranges.fits, values)):
            raise NotKnown(_TOO_WIDE, _CUT_OFF)

    def expand(self, op: Op, function: Callable[..., Any], attrs: Attributes) -> Any:
        made: list[Value] = []

        def noting_results(*operands: Value, **attrs: Any) -> Any:
            results = function(*operands, **attrs)
            if results is not NotImplemented:
                made.extend([results] if isinstance(results, Value) else results)
                self.stands_for.update(zip(made, op.results))
                for result in made:
                    if result.constant is not None:  # its array is gone afterwards
                        self.ranges.of(result)
            return results

        results = super().expand(op, noting_results, attrs)
        for new, old in zip(made, op.results):
            self.stands_for.pop(new, None)
            if new in self.ranges.known:
                self.ranges.known[old] = self.ranges.known[new]
        return results

    def blocked(self, op: Op, operands: list[Value], error: TensorferryError) -> Sequence[Value]:
        """Report the first op whose size depends on the data as a cause, and later ones as its consequences.

        The int64 arithmetic that computes such a size is not reported as well.
        """
        self.has_lost_sizes |= not all(operand.type.is_static for operand in op.operands)
        if isinstance(error, NotKnown) and error.reason in (_OPEN_RESULT, _CHANGING) and not self.has_lost_sizes:
            operands = [new for old, new in zip(op.operands, operands) if self.ranges.fits(old)]
            error = Unsupported(error.reason, hint_to_fix(op, self.input_names) or error.hint)
        return super().blocked(op, operands, error)

    def keep(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        self.require_fit(*op.operands)
        for result in op.results:
            self.narrow(result, f"the result of {op.kind}")
        return super().keep(op, operands)

    def narrow(self, value: Value, what: str) -> None:
        """Take a value that comes from outside to fit in 32 bits, and say so."""
        if not self.ranges.fits(value):
            self.ranges.assume(value, NARROWED)
            self.module.note(
                f"{what} is {value.element!r} and becomes int32: its values must lie within ±{NARROWED[1]}"
            )

    def refusal(self, op: Op) -> Unsupported:
        return Unsupported("TOSA has no way to express it", _CUT_OFF)

    def boundary_type(self, argument: Value) -> TensorType:
        return argument.type.with_element(storage(argument.element))

    def guessed_types(self, op: Op) -> list[TensorType]:
        return list(map(self.boundary_type, op.results))

    def entering(self, old: Value, new: Value) -> Value:
        name = self.input_names[old]
        if not can_store(old.element):
            error = Unsupported(_no_such_type(old), "start the model after it with --input")
        elif not old.type.is_static:
            error = open_input(name, old)
        elif _is_empty(old):
            error = Unsupported(_EMPTY, "give it other sizes with --input")
        else:
            self.narrow(old, f"input {name!r}")
            return new
        self.refused_inputs.append(_refused(Origin("input", name), error, new))
        return self.refused_inputs[-1]

    def leaving(self, old: Value, translated: Value) -> Value:
        origin = Origin("output", self.output_names[old])
        if reason := self.output_problem(old):
            translated = _refused(origin, NotKnown(reason, "choose other outputs with --output"), translated)
        elif translated.op is None:  # the reference model's program writes no file for an input that is returned
            translated = tosa.unary("identity", translated)
        if self.refused_inputs:  # this keeps them listed, even if nothing reads them
            translated = _refused(origin, NotKnown("an input is refused"), translated, *self.refused_inputs)
        return translated

    def output_problem(self, output: Value) -> str | None:
        if not can_store(output.element):
            return _no_such_type(output)
        if not output.type.is_static:
            return "its size depends on the data"
        return _EMPTY if _is_empty(output) else None if self.ranges.fits(output) else _TOO_WIDE

    def record(self, old: Value, new: Value) -> None:
        if old.source and not new.source and new.constant is None and new.element is not i48 and self.ranges.fits(old):
            new.source = old.source


def _refused(origin: Origin, error: Unsupported, *values: Value) -> Value:
    with Builder(current().block, origin=origin):
        return mark_blocked(error, values, [values[0].type]).result


def legalizer() -> Legalizer:
    """The walk that the running rule is part of."""
    return cast(Legalizer, translator())


@graph_pass(
    needed=True,
    before="""
        func.func @main(%x: tensor<2xi8>, %y: tensor<2xi8>) -> tensor<2xi8> {
          %sum = "core.add"(%x, %y) : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
          return %sum : tensor<2xi8>
        }""",
    after="""
        func.func @main(%x: tensor<2xi8>, %y: tensor<2xi8>) -> tensor<2xi8> {
          %a = "tosa.cast"(%x) : (tensor<2xi8>) -> tensor<2xi32>
          %b = "tosa.cast"(%y) : (tensor<2xi8>) -> tensor<2xi32>
          %wide = "tosa.add"(%a, %b) : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
          %sum = "tosa.cast"(%wide) : (tensor<2xi32>) -> tensor<2xi8>
          return %sum : tensor<2xi8>
        }""",
)
def legalize_tosa(module: Module) -> None:
    """Rewrite the core ops of `@main` as TOSA 1.0, in the types that the specification allows."""
    import_all("tensorferry_exporters.tosa.rules")
    old, walk = module.main, Legalizer(module)
    new = walk.function(old)
    for value, attrs in zip((*old.body.arguments, *old.body.results), (*new.argument_attrs, *new.result_attrs)):
        if storage(value.element).dtype != value.element.dtype:
            attrs[DTYPE] = value.element.dtype.name
    if walk.has_high_ranks:
        from tensorferry_exporters.tosa.high_ranks import fold_high_ranks

        fold_high_ranks(new.body)
    if module.variables:
        from tensorferry_exporters.tosa.rules.state import stored_variable

        module.variables = {name: stored_variable(variable) for name, variable in module.variables.items()}
    module.functions = {"main": new}
