"""The one forward walk that takes a function from one dialect to another.

It leaves the old function as it is and builds a new one, so a block can be translated many times: for each call of a
function, or until the types of a loop settle. An old value may stand for any object while the walk lasts, such as a
tensor with a pending transpose or the two halves of a complex number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeAlias, TypeVar, cast

from tensorferry.errors import BadInput, Invalid, TensorferryError, Unsupported
from tensorferry.ir import Block, Builder, Function, Module, Op, TensorType, Value, build
from tensorferry.ir.builder import current
from tensorferry.ir.ordering import BACK_EDGES
from tensorferry.limits import MAX_NESTING, MAX_OPS, MAX_OPS_FOR_ONE
from tensorferry.npus import ForNpu, Npu
from tensorferry.ops.definition import CORE_OPS, offer_sizes
from tensorferry.rewrite.blockers import BLOCKED, mark_blocked
from tensorferry.rewrite.bundles import flattened
from tensorferry.rewrite.mistakes import MISTAKES, flaw_behind
from tensorferry.rewrite.rules import Rule, Rules
from tensorferry.toolkit import Toolkit

T = TypeVar("T")
Returned: TypeAlias = T | Sequence[T] | None  # by a rule, which may also give `NotImplemented`
Attributes: TypeAlias = dict[str, object]

_translator: ContextVar[Translator[Any]] = ContextVar("translator")
translator = _translator.get


def source_op() -> Op:
    """The op that the running rule translates, with its own types and attributes."""
    return translator().current_op


def result_type(position: int = 0) -> TensorType:
    """The type that the op being translated has."""
    return translator().current_op.results[position].type


def chosen_npu() -> Npu | None:
    """The NPU that --for names."""
    return translator().module.attached(ForNpu).npu


class Translator(Generic[T]):
    """A subclass names its `rules`, and overrides what is particular to its dialects.

    `T` is what an old value stands for. That is a new `Value`, or whatever else the subclass's rules agree on.
    """

    rules: Rules
    current_op: Op

    def __init__(self, module: Module) -> None:
        self.module = module
        self.values: dict[Value, T] = {}
        self.toolkit = module.attached(Toolkit)
        self.disabled = self.toolkit.disabled
        self.depth = self.count = 0

    @contextmanager
    def walking(self) -> Iterator[None]:
        """Rules can run inside this."""
        token = _translator.set(self)
        try:
            yield
        finally:
            _translator.reset(token)

    def function(self, old: Function) -> Function:
        if next(self.module.walk(*BACK_EDGES), None):
            raise BadInput("a graph with NextIteration nodes cannot be lowered", "run tf-raise-control-flow first")
        body = Block(map(self.boundary_type, old.body.arguments))
        with self.walking(), Builder(body):
            for argument, new in zip(old.body.arguments, body.arguments):
                new.source = argument.source
            offer_sizes(body.arguments)
            results = self.inline(old.body, list(map(self.entering, old.body.arguments, body.arguments)))
            build("func.return", list(map(self.leaving, old.body.results, results)))
        return old.with_body(body)

    def inline(self, block: Block, arguments: Sequence[T] = ()) -> list[T]:
        """Translate the block's ops at the current place, and give what its results have become."""
        ops, builder, values = block.ops(), current(), self.values
        self.count += len(ops)
        if self.depth > MAX_NESTING:
            raise BadInput(f"calls, branches and loops are nested past the limit of {MAX_NESTING}")
        if self.count > 4 * MAX_OPS:  # an op is walked again for each decomposition and each guess at a loop's types
            raise BadInput(f"with its calls inlined, the model is past the limit of {MAX_OPS:,} ops")
        values.update(zip(block.arguments, arguments, strict=True))
        outer_origin, outer_op = builder.origin, getattr(self, "current_op", ops[-1])
        self.depth += 1
        try:
            for op in ops[:-1]:
                builder.origin, builder.ops_left = op.origin or outer_origin, MAX_OPS_FOR_ONE
                self.visit(op)
        finally:
            self.depth -= 1
            builder.origin, self.current_op = outer_origin, outer_op
        return [values[result] for result in ops[-1].operands]

    def visit(self, op: Op) -> None:
        """Translate one op, and remember what its results have become. Its operands must be translated already."""
        operands = self.operands(op)
        try:
            results = self.translate(op, operands)
            if len(results) < len(op.results):
                raise Invalid(f"it should have {len(results)} results, not {len(op.results)}")
        except (Unsupported, Invalid) as error:
            results = self.blocked(op, operands, error)
        except MISTAKES as error:
            results = self.blocked(op, operands, flaw_behind(error, op, operands, self.toolkit))
        for old, new in zip(op.results, results):
            self.values[old] = new
            self.record(old, new)

    def translate(self, op: Op, operands: list[T]) -> Sequence[T]:
        self.current_op = op
        results = self.dispatch(self.rules, op, operands, self.apply)
        if results is NotImplemented:
            return self.without_rule(op, operands)
        is_several = type(results) in (list, tuple)  # a named tuple is one thing
        return cast("Sequence[T]", results if is_several else () if results is None else (results,))

    def dispatch(
        self, rules: Rules, op: Op, operands: list[T], apply: Callable[[Rule, Op, list[T]], Returned[T]]
    ) -> Returned[T]:
        """Try the op's rules in order. Return the first one's result, or `NotImplemented` if none takes the op."""
        for rule in rules.for_op(op.name, self.toolkit):
            if rule.where and not all(holds(op) for holds in rule.where):
                continue
            if rule.name in self.disabled:
                return self.keep(op, operands)
            results = apply(rule, op, operands)
            if results is not NotImplemented:
                return results
        return cast("Returned[T]", NotImplemented)

    def apply(self, rule: Rule, op: Op, operands: list[T]) -> Returned[T]:
        attrs = self.attributes(op, rule)
        return self.expand(op, rule.function, attrs) if rule.expands else rule.function(*operands, **attrs)

    def expand(self, op: Op, function: Callable[..., Returned[Value]], attrs: Attributes) -> Returned[T]:
        """Translate what `function` builds from the op's own operands, in the op's place."""
        scratch = Block()
        try:
            with Builder(scratch, origin=current().origin) as builder:
                builder.ops_left = MAX_OPS_FOR_ONE
                offer_sizes(op.operands)
                results = function(*op.operands, **attrs)
                if results is NotImplemented:
                    return cast("Returned[T]", NotImplemented)
                build("core.yield", [results] if isinstance(results, Value) else results or ())
            # A shortcut may reach past the operands to older values. Those have been translated too.
            return self.inline(scratch)
        finally:
            for made in scratch.walk():
                for result in made.results:
                    self.values.pop(result, None)
            scratch.clear()

    def without_rule(self, op: Op, operands: list[T]) -> Sequence[T]:
        declared = CORE_OPS.get(op.name)
        if declared and declared.decompose:
            return cast("list[T]", self.expand(op, declared.decompose, op.attrs))
        if op.name == BLOCKED:
            return self._standing_in(build(BLOCKED, self.tensors(operands), self.guessed_types(op), dict(op.attrs)))
        raise self.refusal(op)

    def blocked(self, op: Op, operands: list[T], error: TensorferryError) -> Sequence[T]:
        return self._standing_in(mark_blocked(error, self.tensors(operands), self.guessed_types(op)))

    def keep(self, op: Op, operands: list[T]) -> Sequence[T]:
        """Leave the op as it is, between translated ones."""
        return self._standing_in(build(op.name, self.tensors(operands), self.guessed_types(op), dict(op.attrs)))

    def _standing_in(self, op: Op) -> Sequence[T]:
        offer_sizes(op.results)
        return cast("Sequence[T]", op.results)

    # What follows is there to be overridden.

    def operands(self, op: Op) -> list[T]:
        """What the op's operands have become."""
        values = self.values
        return [values[operand] for operand in op.operands]

    def refusal(self, op: Op) -> Unsupported:
        """The error for an op that no rule takes."""
        return Unsupported("the target has no way to express it")

    def attributes(self, op: Op, rule: Rule) -> Attributes:
        return op.attrs if rule.reads is None else {name: op.attrs[name] for name in rule.reads if name in op.attrs}

    def boundary_type(self, argument: Value) -> TensorType:
        """The type of an argument of the new function."""
        return argument.type

    def entering(self, old: Value, new: Value) -> T:
        """What an argument of the old function stands for, given that of the new one."""
        return cast("T", new)

    def leaving(self, old: Value, translated: T) -> Value:
        """The value that the new function returns for a result of the old one."""
        return cast("Value", translated)

    def guessed_types(self, op: Op) -> list[TensorType]:
        """The result types of an op that is not translated."""
        return [result.type for result in op.results]

    def tensors(self, operands: Iterable[T]) -> list[Value]:
        """The tensors that these items are made of, as operands for an op that is not translated."""
        return flattened(operands)

    def record(self, old: Value, new: T) -> None:
        """Pass on the record of which source tensor a value equals."""
        if isinstance(new, Value) and new.source is None:
            new.source = old.source
