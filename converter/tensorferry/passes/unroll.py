"""Writing out the rounds of loops, for hardware that has none and for the quantizer, which needs to see each tensor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from tensorferry import ops as core
from tensorferry.ir import Block, Module, Op, Size, Value
from tensorferry.ops.control import IF, WHILE
from tensorferry.ops.definition import CORE_OPS
from tensorferry.passes.common_subexpressions import common_subexpressions
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.rules import Rules
from tensorferry.rewrite.translator import Translator

_LAYERS = ("core.gru", "core.lstm", "core.rnn")  # which decompose into loops
_MOST_ROUNDS = 4096


class _Rows:
    """A tensor with some of its rows replaced. It is put together only when an op reads it whole."""

    __slots__ = ("earlier", "index", "row")

    def __init__(self, earlier: Value | _Rows, index: int, row: Value) -> None:
        self.earlier, self.index, self.row = earlier, index, row

    def joined(self) -> Value:
        rows: dict[int, Value] = {}
        base: Value | _Rows = self
        while isinstance(base, _Rows):
            rows.setdefault(base.index, base.row)
            base = base.earlier
        parts: list[Value] = []
        for is_replaced, run in groupby(range(int(base.shape[0])), rows.__contains__):
            indices = list(run)
            parts += [rows[at] for at in indices] if is_replaced else [core.narrow(base, 0, indices[0], len(indices))]
        return core.concat(*parts, axis=0)


def _whole(values: Iterable[Value | _Rows]) -> list[Value]:
    return [each.joined() if isinstance(each, _Rows) else each for each in values]


def _sole_index(indices: Value, size: Size) -> int | None:
    array = indices.constant
    if array is None or array.size != 1 or not isinstance(size, int):
        return None
    return int(array.item()) if 0 <= array.item() < size else None


class _Unroller(Translator[Value | _Rows]):
    rules = Rules(lambda name: name)

    def translate(self, op: Op, operands: list[Value | _Rows]) -> Sequence[Value | _Rows]:
        self.current_op = op
        if op.name == WHILE:
            return self._loop(operands, *op.regions)
        if op.name == core.scatter.name and op.attrs["combine"] == "replace":
            indices, row = _whole(operands[1:])
            if (index := _sole_index(indices, op.result.shape[0])) is not None:
                return [_Rows(operands[0], index, row)]
        values = _whole(operands)
        if op.name == IF:
            then, otherwise = op.regions
            return core.if_else(values[0], lambda: self._results(then), lambda: self._results(otherwise))
        if op.name == core.gather.name and not values[1].rank and not op.attrs["batch_dims"]:
            x, axis = values[0], op.attrs["axis"]
            if (index := _sole_index(values[1], x.shape[axis])) is not None:
                return [core.squeeze(core.narrow(x, axis, index, 1), axes=(axis,))]
        if op.name in _LAYERS:
            return self.without_rule(op, [*values])
        if op.name not in CORE_OPS:
            return self.keep(op, [*values])
        results = CORE_OPS[op.name].create(values, dict(op.attrs))
        return [results] if isinstance(results, Value) else list(results)

    def _results(self, block: Block, *arguments: Value | _Rows) -> list[Value]:
        return _whole(self.inline(block, arguments))

    def _loop(self, values: list[Value | _Rows], test: Block, body: Block) -> list[Value]:
        """From the first round whose test depends on the data, it stays a loop."""
        for _ in range(_MOST_ROUNDS):
            verdict = self._results(test, *values)[0].constant
            if verdict is None:
                break
            if not verdict:
                return _whole(values)
            values = self.inline(body, values)
        return core.while_loop(
            _whole(values), lambda *now: self._results(test, *now)[0], lambda *now: self._results(body, *now)
        )

    def record(self, old: Value, new: Value | _Rows) -> None:
        if self.depth == 1:  # a tensor inside a loop has another value in each round
            super().record(old, new)

    def leaving(self, old: Value, translated: Value | _Rows) -> Value:
        return _whole([translated])[0]

    def tensors(self, operands: Iterable[Value | _Rows]) -> list[Value]:
        return _whole(operands)


@graph_pass(
    needed=True,
    before="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %yes = "core.const"() {value = dense<true> : tensor<i1>} : () -> tensor<i1>
          %no = "core.const"() {value = dense<false> : tensor<i1>} : () -> tensor<i1>
          %last:2 = "core.while"(%yes, %x) ({
          ^bb0(%again: tensor<i1>, %now: tensor<f32>):
            "core.yield"(%again) : (tensor<i1>) -> ()
          }, {
          ^bb0(%again: tensor<i1>, %now: tensor<f32>):
            %next = "core.tanh"(%now) : (tensor<f32>) -> tensor<f32>
            "core.yield"(%no, %next) : (tensor<i1>, tensor<f32>) -> ()
          }) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>)
          return %last#1 : tensor<f32>
        }""",
    after="""
        func.func @main(%x: tensor<f32>) -> tensor<f32> {
          %next = "core.tanh"(%x) : (tensor<f32>) -> tensor<f32>
          return %next : tensor<f32>
        }""",
)
def unroll_loops(module: Module) -> None:
    """Write out each round of the loops and recurrent layers whose number of rounds is known while converting."""
    if next(module.walk(WHILE, *_LAYERS), None):
        module.functions[module.main.name] = _Unroller(module).function(module.main)
        dead_code(module)
        common_subexpressions(module)
