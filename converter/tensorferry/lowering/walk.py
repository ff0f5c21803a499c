"""The walk that lowers source ops. It types and folds as it builds, so a source op has no second shape rule."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from tensorferry import ops as core
from tensorferry.errors import BadInput, Invalid, TensorferryError, Unsupported
from tensorferry.formats import QUANTIZED
from tensorferry.ir import Block, Builder, Enum, Function, FunctionRef, Module, Op, SourceTensor, TensorType, Value
from tensorferry.ir.builder import current
from tensorferry.ir.calls import check_inlined_size
from tensorferry.ir.types import none, resource, variant
from tensorferry.lowering.state import Handle, Item, State, tensor
from tensorferry.lowering.table import lowers
from tensorferry.lowering.training import Flags, block_dropout, refuse_training_mode
from tensorferry.ops.definition import offer_sizes
from tensorferry.ops.folding import credit_weights, folding_budget
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.mistakes import MISTAKES
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.rules import Rule
from tensorferry.rewrite.translator import Returned, Translator, translator
from tensorferry.toolkit import Toolkit

ACTIVATION = "fused_activation_function"


def activated(x: Value, activation: str) -> Value:
    """Apply the activation that a .tflite op has fused in."""
    match activation:
        case "NONE":
            return x
        case "RELU":
            return core.relu(x)
        case "RELU6":
            return core.clamp(x, low=0, high=6)
        case "RELU_N1_TO_1":
            return core.clamp(x, low=-1, high=1)
    raise Unsupported(f"its fused activation is {activation}, which LiteRT does not apply")


def _has_effect(op: Op) -> bool:
    from tensorferry.schemas.tf_effects import has_effect  # which needs protobuf

    return has_effect(op)


class Idioms(NamedTuple):
    """The modules of patterns that the dialects of the lowered ops ask for."""

    modules: tuple[str, ...] = ()


class Frame(NamedTuple):
    """Where the walk is. The source tensors in here are named with `prefix`, or cannot be named if that is None."""

    function: str
    prefix: str | None
    bindings: Mapping[str, object]  # the values of attributes that the function leaves to its caller
    functions: Mapping[str, Function] | None = None  # those that it can call, in a module that one op holds


class Lowering(Translator[Item]):
    rules = lowers
    unrolls = True  # a short loop whose tensors change their shapes

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.dialects = self.toolkit.formats.dialects
        self.defaults: dict[str, Mapping[str, object]] = {}  # of the attributes of each op that was met
        self.state = State(module.variables)
        self.frames = [Frame(module.main.name, "", {})]
        self.fixed: Flags = {}  # flags that are given another value, as a trial

    @contextmanager
    def walking(self) -> Iterator[None]:
        names = {op.name for op in self.module.walk()}
        for dialect in self.dialects.values():
            if any(name.startswith((f"{dialect.prefix}.", *dialect.also_lowers)) for name in names):
                dialect.load()
                if dialect.idioms:
                    self.module.attach(Idioms((*self.module.attached(Idioms).modules, dialect.idioms)))
        with folding_budget(), super().walking():
            yield

    def call(self, callee: FunctionRef, arguments: Sequence[Item], *, named: bool = False) -> list[Item]:
        """Lower a function's body at the current place. If `named`, its tensors are known as "caller/tensor"."""
        outer, origin = self.frames[-1], current().origin
        function = (outer.functions or self.module.functions).get(callee.name)
        if function is None:
            raise Invalid(f"it calls {callee.name!r}, which is not in the model")
        if any(call.function == callee.name for call in self.frames):
            raise Unsupported(f"the function {callee.name!r} calls itself, so it cannot be inlined")
        if len(arguments) != len(function.body.arguments):
            raise Invalid(f"{callee.name!r} takes {len(function.body.arguments)} arguments, not {len(arguments)}")
        prefix = f"{outer.prefix}{origin.name}/" if named and origin and outer.prefix is not None else None
        with self.inside(Frame(callee.name, prefix, self.bound(dict(callee.attrs)), outer.functions)):
            return self.inline(function.body, arguments)

    @contextmanager
    def inside(self, call: Frame) -> Iterator[None]:
        self.frames.append(call)
        try:
            yield
        finally:
            self.frames.pop()

    def in_region(self) -> AbstractContextManager[None]:
        return self.inside(self.frames[-1]._replace(prefix=None))

    def condition(self, value: Value) -> Value:
        """A hook for the condition of a branch or a loop. If it returns a constant, dead code is not lowered."""
        return value

    def bound(self, attrs: dict[str, object]) -> dict[str, object]:
        bindings = self.frames[-1].bindings
        if not bindings:
            return attrs
        return {name: bindings.get(value, value) if type(value) is Enum else value for name, value in attrs.items()}

    def operands(self, op: Op) -> list[Item]:
        """A variable that stands where a tensor does is read by each op that takes it, when that op runs."""
        operands = super().operands(op)
        return list(map(self.state.dereferenced, operands)) if self.state.has_references else operands

    def translate(self, op: Op, operands: list[Item]) -> Sequence[Item]:
        if (array := op.results[0].constant if op.results else None) is not None:
            credit_weights(array)
            return [core.const(array, op.results[0].element)]
        if op.name == "tfl.no_value":
            return [None]
        return super().translate(op, operands)

    def apply(self, rule: Rule, op: Op, operands: list[Item]) -> Returned[Item]:
        try:
            results = super().apply(rule, op, operands)
        except MISTAKES:
            # TensorFlow lets many ordinary ops take a whole list as one entry, but their rules are for tensors.
            if op.attrs.get("T") is variant:
                raise Unsupported("it works on whole lists of tensors, which is not supported") from None
            raise
        applies_its_own = rule.reads is None or ACTIVATION in rule.reads
        if ACTIVATION in op.attrs and isinstance(results, Value) and not applies_its_own:
            return activated(results, op.attrs[ACTIVATION])
        return results

    def attributes(self, op: Op, rule: Rule) -> dict[str, object]:
        """An attribute that the rule does not read must hold its default: a forgotten one is never a wrong model."""
        if (defaults := self.defaults.get(op.name)) is None:
            dialect = self.dialects.get(op.dialect)
            defaults = self.defaults[op.name] = dialect.defaults(op.kind) if dialect else {}
        attrs = self.bound({**defaults, **op.attrs})
        if rule.reads is None:
            return attrs
        for name, default in defaults.items():
            if attrs[name] != default and name not in rule.reads and name not in rule.ignores and name != ACTIVATION:
                raise Unsupported(f"{name}={attrs[name]!r} is not supported")
        return {name: attrs[name] for name in rule.reads if name in attrs}

    def blocked(self, op: Op, operands: list[Item], error: TensorferryError) -> Sequence[Item]:
        """The op may write to any variable that it can reach, so whatever reads that later is blocked too."""
        captured = [self.values[value] for region in op.regions for value in region.captures()]
        for handle in dict.fromkeys(each for each in (*super().operands(op), *captured) if type(each) is Handle):
            if op.regions or not handle.is_reference or _has_effect(op):
                self.state.mark_unknown(handle, error)
        return super().blocked(op, [*operands, *captured], error)

    def keep(self, op: Op, operands: list[Item]) -> Sequence[Item]:
        """Leave the op as it is, but take its shapes from its lowering. Those in the file may be missing or stale."""
        if any(value.element in (resource, variant) for value in (*op.operands, *op.results)):
            raise Unsupported(
                "it works on a variable or a list, so it cannot be left as it is", "take it out of --disable"
            )
        lowered: Sequence[Item] = ()
        if all(operand is None or type(operand) is Value for operand in operands):
            disabled, self.disabled, scratch = self.disabled, frozenset(), Block()
            try:
                with suppress(Unsupported), Builder(scratch, nested=True):
                    lowered = self.translate(op, operands)
            finally:
                self.disabled = disabled
                scratch.clear()
        if op.origin and (prefix := self.frames[-1].prefix):  # the check finds a TensorFlow op's results by its name
            current().origin = op.origin._replace(name=prefix + op.origin.name)
        kept = list(map(tensor, super().keep(op, operands)))
        for result, typed in zip(kept, lowered):
            if type(typed) is Value and typed.type.shape is not None:
                result.type = result.type.with_shape(typed.type.shape)
        offer_sizes(kept)
        return kept

    def refusal(self, op: Op) -> Unsupported:
        return Unsupported(
            "there is no lowering for this op", "cut it off with --input or --output, or add one with --plugin"
        )

    def held_type(self, old: Value) -> TensorType:
        """The type of the core value that holds a source tensor."""
        return old.type.with_element(old.element)

    def boundary_type(self, argument: Value) -> TensorType:
        return argument.type.with_element(argument.element)

    def guessed_types(self, op: Op) -> list[TensorType]:
        return [self.held_type(result) for result in op.results if result.element is not none]

    def entering(self, old: Value, new: Value) -> Item:
        return core.scalar(self.fixed[old], like=new) if old in self.fixed else new

    def leaving(self, old: Value, translated: Item) -> Value:
        translated = self.state.dereferenced(translated)
        if isinstance(translated, Value):
            return translated
        error = Unsupported("it is an output of the model, but not a tensor", "choose other outputs with --output")
        with Builder(current().block, origin=old.op.origin if old.op else None):
            return mark_blocked(error, self.tensors([translated]), [self.held_type(old)]).result

    def source_of(self, old: Value) -> SourceTensor | None:
        """What the check calls this tensor. One inside a branch or a loop has no single value, and no name."""
        source, prefix = old.source, self.frames[-1].prefix
        if source is None or prefix is None:
            return None
        return source._replace(name=prefix + source.name) if prefix else source

    def record(self, old: Value, new: Item) -> None:
        if type(new) is Value and new.source is None:
            new.source = self.source_of(old)


def lowering() -> Lowering:
    """The walk that the running rule is part of."""
    walk = translator()
    assert isinstance(walk, Lowering)
    return walk


def assign_operand(position: int, value: Value) -> Item:
    """Write to the variable that is this operand of the op being lowered, and give that variable."""
    walk = lowering()
    variable = walk.values[walk.current_op.operands[position]]
    walk.state.write(variable if isinstance(variable, Handle) else tensor(variable), value)
    return variable


def _is_quantized(module: Module) -> bool:
    arguments = (argument for function in module.functions.values() for argument in function.body.arguments)
    results = (result for op in module.walk() for result in op.results)
    return any(value.type.quantization for value in chain(arguments, results))


def new_lowering(module: Module, quantized: str) -> Lowering:
    if quantized not in QUANTIZED.choices:
        raise BadInput(f"quantized ops are exact or simulated, not {quantized!r}")
    for dialect in module.attached(Toolkit).formats.dialects.values():
        if dialect.quantized_walk and _is_quantized(module):
            return dialect.quantized_walk(module, quantized)
    return Lowering(module)


@graph_pass(
    before="""
        func.func @main(%x: tensor<2x3xf32>) -> tensor<*xf32> {
          %y = "tf.Relu6"(%x) {T = f32} : (tensor<2x3xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }""",
    after="""
        func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
          %y = "core.clamp"(%x) {low = 0, high = 6} : (tensor<2x3xf32>) -> tensor<2x3xf32>
          return %y : tensor<2x3xf32>
        }""",
    needed=True,
)
def lower(module: Module, *, quantized: str = "exact") -> None:
    """Rewrite `@main` in core ops, with its calls inlined.

    With `quantized=exact`, quantized ops become LiteRT's integer arithmetic. With `simulated` they become float ops
    between a dequantize and a quantize.
    """
    check_inlined_size(module)
    lowered = _lowered(module, quantized, {})
    refuse_training_mode(module, lowered, partial(_lowered, module, quantized))
    module.functions, module.variables = lowered.functions, lowered.variables


def _lowered(module: Module, quantized: str, fixed: Flags, constants: Collection[str] = ()) -> Module:
    walk = new_lowering(module, quantized)
    walk.fixed, walk.state.constants = fixed, constants
    main = walk.function(module.main)
    if not constants and (unwritten := walk.state.never_written()):  # as constants they fold, and can be weights
        return _lowered(module, quantized, fixed, unwritten)
    lowered = module.with_functions(())
    lowered.functions, lowered.variables = {"main": main}, walk.state.variables
    block_dropout(lowered)
    return lowered
