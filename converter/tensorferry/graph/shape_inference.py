"""Shape inference. It runs the lowerings into a scratch block and keeps only the types, so no op has a second rule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorferry import ops as core
from tensorferry.errors import BadInput, CannotConvert, Invalid, NotKnown, TensorferryError
from tensorferry.graph.raise_control_flow import raise_block
from tensorferry.ir import Block, Function, FunctionRef, Module, Op, ShapeAttr, Symbol, TensorType, Value, Variable
from tensorferry.ir.calls import functions_in
from tensorferry.ir.types import boolean, resource, unknown, variant
from tensorferry.lowering.state import Handle, Item
from tensorferry.lowering.walk import Lowering
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_ops import VARIABLE_OPS, variable_name

Sizes = tuple[int, ...] | None  # -1 is open
_ON_EACH_STRING = ("StringTo", "StringLength", "StringLower", "StringUpper", "StringStrip", "StaticRegex")


def _sizes(type: TensorType) -> Sizes:
    return None if type.shape is None else tuple(-1 if isinstance(size, Symbol) else size for size in type.shape)


def _typed(type: TensorType, sizes: Sizes) -> TensorType:
    """Each open size is a new symbol, since nothing says that it equals another."""
    return type.with_shape(sizes and tuple(Symbol() if size < 0 else size for size in sizes))


def _opaque(type: TensorType) -> Value:
    return mark_blocked(NotKnown("it is not followed"), (), [type]).result


class Inference(Lowering):
    """`seen` has the types in each call. A loop's body is walked until its types settle, so the last ones hold."""

    unrolls = False

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.path: tuple[object, ...] = ()
        self.seen: dict[tuple[object, ...], dict[Value, TensorType]] = {}
        self.roots = [module.main.name]  # the functions that may be called with anything that they declare

    def walk_all(self) -> None:
        called = {name for op in self.module.walk() for name in functions_in(op.attrs.values())}
        self.roots += [name for name in self.module.functions if name not in called]
        done = set()
        for name in self.roots:
            if name not in done and name in self.module.functions:
                done.add(name)
                self.path = (name,)
                self.function(self.module.functions[name])

    def call(self, callee: FunctionRef, arguments: Sequence[Item], *, named: bool = False) -> list[Item]:
        outer, self.path = self.path, (*self.path, self.current_op, callee.name)
        try:
            return super().call(callee, arguments)
        finally:
            self.path = outer

    def inline(self, block: Block, arguments: Sequence[Item] = ()) -> list[Item]:
        for old, new in zip(block.arguments, arguments):
            self.record(old, new)
        return super().inline(block, arguments)

    def condition(self, value: Value) -> Value:
        """Code that never runs has types too."""
        return _opaque(TensorType(boolean, ()))

    def operands(self, op: Op) -> list[Item]:
        for operand in op.operands:
            if operand not in self.values:  # it leads back, in a loop that could not be raised
                self.values[operand] = _opaque(self.held_type(operand))
        return super().operands(op)

    def translate(self, op: Op, operands: list[Item]) -> Sequence[Item]:
        if op.name == "tf.PlaceholderWithDefault":
            raise NotKnown("it may be fed")
        if op.name in VARIABLE_OPS:
            declared, type = op.attrs.get("shape"), op.result.type
            if op.kind == "VarHandleOp":
                type = TensorType(op.attrs.get("dtype", unknown), None)
                type = _typed(type, declared.sizes) if isinstance(declared, ShapeAttr) else type
            self.state.variables.setdefault(variable_name(op), Variable(type, None))
        results = super().translate(op, operands)
        return [*map(_with_declared, results, op.results), *results[len(op.results) :]]

    def blocked(self, op: Op, operands: list[Item], error: TensorferryError) -> Sequence[Item]:
        """Forget the types found inside a blocked op, since they may not hold."""
        inside = [inner for region in op.regions for inner in region.walk()]
        self.roots += [name for each in (op, *inside) for name in functions_in(each.attrs.values())]
        for value in (value for region in op.regions for value in _values(region)):
            self.seen[self.path][value] = value.type
        return super().blocked(op, operands, error)

    def guessed_types(self, op: Op) -> list[TensorType]:
        types = super().guessed_types(op)
        if op.kind.startswith(_ON_EACH_STRING) and type(text := self.values.get(op.operands[0])) is Value:
            return [each.with_shape(text.type.shape) for each in types]
        for at, sizes in enumerate(_stated_shapes(op)[: len(types)]):
            types[at] = _typed(types[at], sizes) if types[at].shape is None else types[at]
        return types

    def held_type(self, old: Value) -> TensorType:
        return _typed(super().held_type(old), _sizes(old.type))

    def record(self, old: Value, new: Item) -> None:
        if type(new) is Value:
            found = old.type if old.element in (resource, variant) and new.element is not old.element else new.type
        elif type(new) is Handle and new.is_reference:
            found = self.state.variables[new.name].type
        else:  # a list, a variable's handle and a flow are scalars, but a TensorArray's handle is not
            is_array = type(new) is not Handle and old.element.kind != "float" and old.element is not variant
            found = old.type.with_shape((2,) if is_array else ()) if new is not None else old.type
        self.seen.setdefault(self.path, {})[old] = found


def _stated_shapes(op: Op) -> list[Sizes]:
    """The result shapes of some ops that have no lowering, such as iterators, parsers and decoders."""
    attrs = op.attrs
    match op.kind:
        case "IteratorGetNext" | "IteratorGetNextSync":
            return [shape.sizes for shape in attrs.get("output_shapes", ())]
        case "Iterator" | "IteratorV2" | "IteratorFromStringHandle" | "IteratorFromStringHandleV2" | "OneShotIterator":
            return [()]
        case "TensorArrayWriteV3" | "TensorArrayScatterV3" | "TensorArraySplitV3" | "RequantizationRange":
            return [(), ()]
        case "TensorArrayConcatV3":
            return [None, (-1,)]
        case "ParseExample" | "ParseExampleV2":  # of a batch. A sparse feature is its indices, values and shape.
            count = len(attrs.get("sparse_types", ()))
            dense = [None if each.sizes is None else (-1, *each.sizes) for each in attrs.get("dense_shapes", ())]
            is_batch = op.kind == "ParseExample" or len(op.operands[0].type.shape or ()) == 1
            return [*[(-1, 2)] * count, *[(-1,)] * count, *[(2,)] * count, *dense] if is_batch else []
        case "DecodeImage" if not attrs.get("expand_animations", True):
            return [(-1, -1, attrs.get("channels") or -1)]
        case "DecodeWav":
            return [(attrs.get("desired_samples", -1), attrs.get("desired_channels", -1)), ()]
        case "DecodeJpeg" | "DecodePng" | "DecodeBmp":
            return [(-1, -1, attrs.get("channels") or -1)]
    return []


def _with_declared(new: Item, old: Value) -> Item:
    """Add the sizes that the file declares to the inferred ones. If the two conflict, the inferred ones win."""
    sizes = _sizes(old.type)
    if type(new) is not Value or sizes is None or new.element is not old.element:
        return new
    try:
        return core.assume_shape(new, shape=sizes)
    except Invalid:
        return new


def _values(block: Block) -> Iterator[Value]:
    yield from block.arguments
    for op in block.walk():
        yield from op.results
        for region in op.regions:
            yield from region.arguments


def _raised_copy(function: Function, originals: dict[Value, Value]) -> Function:
    copy = function.body.clone()
    originals.update(zip(_values(copy), _values(function.body)))
    try:
        raise_block(copy, prune=False)
    except CannotConvert:
        copy = function.body.clone()
        originals.update(zip(_values(copy), _values(function.body)))
    return function.with_body(copy)


def _refine(module: Module) -> bool:
    """Run once, and tell whether a type has changed."""
    originals: dict[Value, Value] = {}
    copy = module.with_functions([_raised_copy(function, originals) for function in module.functions.values()])
    walk = Inference(copy)
    walk.walk_all()
    shared = {op.results[1]: op.results[1].type.with_shape(()) for op in module.walk("tf.Merge") if op.results[1:]}
    for seen in walk.seen.values():
        for value, type in seen.items():
            if original := originals.get(value):
                shared[original] = shared.get(original, type).widened(type)
    changed = False
    for value, type in shared.items():
        old, new = _sizes(value.type), _sizes(type)
        if old is not None and new is not None and len(old) == len(new):
            new = tuple(declared if found < 0 else found for declared, found in zip(old, new))
        if new is not None and new != old:
            value.type, changed = _typed(value.type, new), True
    return changed


@graph_pass(
    before="""
        func.func @main(%x: tensor<?x3xf32>) -> tensor<*xf32> {
          %y = "tf.PartitionedCall"(%x) {f = @twice} : (tensor<?x3xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }
        func.func @twice(%x: tensor<*xf32>) -> tensor<*xf32> {
          %y = "tf.AddV2"(%x, %x) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
          return %y : tensor<*xf32>
        }""",
    after="""
        func.func @main(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
          %y = "tf.PartitionedCall"(%x) {f = @twice} : (tensor<?x3xf32>) -> tensor<?x3xf32>
          return %y : tensor<?x3xf32>
        }
        func.func @twice(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
          %y = "tf.AddV2"(%x, %x) : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
          return %y : tensor<?x3xf32>
        }""",
)
def tf_shape_inference(module: Module, *, max_iterations: int = 10) -> None:
    """Refine the shapes of all tensors, through calls, branches and loops, and rewrite the functions' signatures.

    A function that is called with different shapes keeps what they share. An op that has no lowering keeps what the
    file says of it. The pass repeats until nothing changes, and fails if that takes more than `max-iterations`.
    """
    for _ in range(max_iterations):
        if not _refine(module):
            return
    raise BadInput(f"shape inference did not settle in {max_iterations} iterations", "raise its max-iterations")
