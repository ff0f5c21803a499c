"""Flex ops, which run TensorFlow's kernels inside LiteRT, become builtin ops.

The model goes through the core for that, since a list in a loop is spread over several subgraphs. What the core would
spoil passes through it as it is: quantized and custom ops, and weights that are stored in a small form.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorferry.ir import Function, Module, Op, TensorType, Value, build
from tensorferry.ir.calls import check_inlined_size
from tensorferry.lowering.state import Item, tensor
from tensorferry.lowering.walk import Lowering
from tensorferry.ops.definition import offer_sizes
from tensorferry.pipeline import simplify_core
from tensorferry.schemas.tflite import IN_BLOCKS, SIGNATURES, UPDATE_IN_PLACE, enum_cases
from tensorferry_exporters.tflite.from_core import RECOGNISE, from_core
from tensorferry_exporters.tflite.pruning import prune_tflite
from tensorferry_exporters.tflite.signatures import ONE_WITH_STATE, add_signature, leave_out
from tensorferry_exporters.tflite.table import left_out

_STORAGE = ("DENSIFY", "DEQUANTIZE", "read_state", "write_state", *UPDATE_IN_PLACE)
_OPERANDS = ("const", "no_value")
_CALLS = ("IF", "WHILE", "CALL_ONCE", "STABLEHLO_COMPOSITE", "STABLEHLO_CASE")


def _is_stored_small(value: Value) -> bool:
    attrs = value.op.attrs if value.op else {}
    return bool(value.type.quantization or IN_BLOCKS in attrs or "stored_sparse" in attrs)


class _AroundFlex(Lowering):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.builtin = set(enum_cases("BuiltinOperator").values())

    def _stays(self, op: Op) -> bool:
        if op.dialect != "tfl" or op.kind in _CALLS:
            return False
        is_plain = op.kind in self.builtin and op.kind not in _STORAGE and self.rules.for_op(op.name, self.toolkit)
        return not (is_plain or op.kind in _OPERANDS) or any(map(_is_stored_small, (*op.operands, *op.results)))

    def translate(self, op: Op, operands: list[Item]) -> Sequence[Item]:
        if not self._stays(op):
            return super().translate(op, operands)
        inputs = [left_out() if each is None else tensor(each) for each in operands]
        results = build(op.name, inputs, self.guessed_types(op), dict(op.attrs)).results
        for old, new in zip(op.results, results):
            new.source = old.source if op.name == "tfl.const" else None  # the writer finds its stored form by this
        offer_sizes(results)
        return results

    def held_type(self, old: Value) -> TensorType:
        return old.type

    def boundary_type(self, argument: Value) -> TensorType:
        return argument.type


def _replace_in(module: Module) -> None:
    check_inlined_size(module)
    walk = _AroundFlex(module)
    module.functions, module.variables = {"main": walk.function(module.main)}, walk.state.variables
    simplify_core(module, recognise=RECOGNISE)
    from_core(module, whole_layers=True)


def _signature(module: Module, others: Module, entry: Function) -> Module:
    main = Function("main", entry.body, entry.attrs, entry.argument_attrs, entry.result_attrs)
    callees = [each for each in others.functions.values() if SIGNATURES not in each.attrs]
    part = module.with_functions([main, *callees]).clone()
    part.variables = dict(others.variables)
    prune_tflite(part, keep_writes=True)
    return part


def replace_flex_ops(module: Module, others: Module | None) -> None:
    """`others` has the subgraphs that `@main` does not call. Each signature among them is converted by itself."""
    _replace_in(module)
    if others is None:
        return
    for entry in others.functions.values():
        if keys := entry.attrs.get(SIGNATURES):
            part = _signature(module, others, entry)
            if next(part.walk("tfl.VAR_HANDLE"), None):
                leave_out(module, keys[0], ONE_WITH_STATE)
            else:
                _replace_in(part)
                add_signature(module, part)
