"""After freezing, a constant stands where a variable's handle stood. What took the handle now takes a tensor."""

from __future__ import annotations

from tensorferry.errors import Unsupported
from tensorferry.graph.nodes import gives_reference, node_name, placement, unused_name
from tensorferry.ir import Block, Builder, Function, FunctionRef, Module, Op, ShapeAttr, TensorType, Value
from tensorferry.ir.ordering import BACK_EDGES
from tensorferry.ir.types import resource
from tensorferry.rewrite.builders import scalar_constant, tf_constant, tf_op
from tensorferry.rewrite.passes import graph_pass
from tensorferry.schemas.tf_effects import BRANCHES, CALLS, FORWARDS, LOOPS, READS

_ABOUT_HANDLES = ("_output_shapes", "_input_shapes", "_handle_dtypes", "_handle_shapes", "_read_only_resource_inputs")


@graph_pass(
    before="""
        func.func @main() -> tensor<2xf32> {
          %w = "tf.Const"() {dtype = f32, value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
          %read = "tf.ReadVariableOp"(%w) {dtype = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %read : tensor<2xf32>
        }""",
    after="""
        func.func @main() -> tensor<2xf32> {
          %w = "tf.Const"() {dtype = f32, value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
          %read = "tf.Identity"(%w) {T = f32} : (tensor<2xf32>) -> tensor<2xf32>
          return %read : tensor<2xf32>
        }""",
    needed=True,
)
def tf_resolve_frozen_reads(module: Module) -> None:
    """Turn each read of a frozen variable into a plain node, also inside calls, branches and loops."""
    _Resolver(module).block(module.main.body)


def _is_tensor(value: Value) -> bool:
    return value.element is not resource


class _Resolver:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.versions: dict[tuple[object, ...], Function] = {}
        self.uses: dict[str, int] = {}
        for op in module.walk():
            for reference in _references(op):
                self.uses[reference.name] = self.uses.get(reference.name, 0) + 1

    def block(self, block: Block) -> None:
        for op in block.ops():
            kind = op.kind
            if kind in CALLS:
                self.call(op)
            elif not op.operands:
                continue
            elif kind in FORWARDS or kind == "IdentityN":
                _forward(op)
            elif _is_tensor(op.operands[0]) and (kind in READS or kind.startswith("Resource")):
                _read(op)

    def call(self, op: Op) -> None:
        arguments = op.operands[1:] if op.kind in BRANCHES else op.operands
        callees = [self.module.functions.get(reference.name) for reference in _references(op)]
        if not callees or None in callees:
            return
        versions = {callee.name: self.version(callee, arguments) for callee in callees if callee}
        for name, value in op.attrs.items():
            if isinstance(value, FunctionRef):
                op.attrs[name] = value._replace(name=versions[value.name].name)
            elif name == "branches":
                op.attrs[name] = tuple(each._replace(name=versions[each.name].name) for each in value)
        results = arguments if op.kind in LOOPS else next(iter(versions.values())).body.results
        thawed = [
            at for at, pair in enumerate(zip(op.results, results)) if not _is_tensor(pair[0]) and _is_tensor(pair[1])
        ]
        for at in thawed:
            op.results[at].type = TensorType(results[at].element, None)
        if shapes := op.attrs.get("output_shapes"):
            op.attrs["output_shapes"] = tuple(ShapeAttr(None) if at in thawed else old for at, old in enumerate(shapes))
        for name, values in ("Tin", arguments), ("Tout", op.results), ("T", arguments):
            if name in op.attrs and op.attrs[name] != (elements := tuple(value.element for value in values)):
                op.attrs[name] = elements
                _forget_handles(op.attrs)

    def version(self, function: Function, operands: tuple[Value, ...]) -> Function:
        """The function as it is when these of its handles are tensors."""
        pairs = enumerate(zip(function.body.arguments, operands))
        frozen = tuple((at, given.element) for at, (own, given) in pairs if not _is_tensor(own) and _is_tensor(given))
        if not frozen:
            return function
        key = (function.name, frozen)
        if key not in self.versions:
            version = function
            if self.uses[function.name] > 1:
                version = function.with_body(function.body.clone())
                version.name = unused_name(f"{function.name}_frozen", self.module.functions)
                self.module.functions[version.name] = version
                for op in version.body.walk():
                    self.uses |= {reference.name: 2 for reference in _references(op)}
            _forget_handles(version.attrs)
            for at, element in frozen:
                version.body.arguments[at].type = TensorType(element, None)
                _forget_handles(version.argument_attrs[at])
            self.versions[key] = version
            self.block(version.body)
        return self.versions[key]


def _references(op: Op) -> list[FunctionRef]:
    return [value for value in (*op.attrs.values(), *op.attrs.get("branches", ())) if type(value) is FunctionRef]


def _forget_handles(attrs: dict[str, object]) -> None:
    for name in _ABOUT_HANDLES:
        attrs.pop(name, None)


def _forward(op: Op) -> None:
    """Retype an op that passes a frozen handle on. A back edge is not retyped yet, so another operand decides."""
    first = next((each for each in op.operands if not each.defined_by(*BACK_EDGES)), op.operands[0])
    if op.kind.startswith("Ref") and not (first.op and gives_reference(first.op)):
        op.name = op.name.replace("Ref", "", 1)
    many = op.kind == "IdentityN"
    results = op.results[:1] if op.kind == "Merge" else op.results
    for result, operand in zip(results, op.operands if many else [first] * len(results)):
        if not _is_tensor(result) and _is_tensor(operand):
            result.type = TensorType(operand.element, None)
            op.attrs["T"] = tuple(each.element for each in op.operands) if many else operand.element
            _forget_handles(op.attrs)


def _read(op: Op) -> None:
    assert op.block is not None
    tensor = op.operands[0]
    if op.kind == "IsVariableInitialized" and tensor.op and gives_reference(tensor.op):
        return
    with Builder(op.block, op, op.origin):
        match op.kind:
            case "ReadVariableOp":
                plain = tf_op("Identity", tensor)
            case "ResourceGather":
                batch_dims = op.attrs.get("batch_dims", 0)
                axis = scalar_constant(batch_dims)
                assert axis.op is not None
                axis.op.set_awaits(op.awaits or filter(None, [op.operands[1].op]))  # a TF1 loop needs it in its frame
                plain = tf_op("GatherV2", *op.operands, axis, batch_dims=batch_dims)
            case "ResourceGatherNd":
                plain = tf_op("GatherNd", *op.operands)
            case "VariableShape":
                plain = tf_op("Shape", tensor, out_type=op.result.element)
            case "VarIsInitializedOp" | "IsVariableInitialized":
                plain = tf_constant(True).op or op
            case "DisableCopyOnRead":
                plain = tf_op("NoOp")
            case _:
                raise Unsupported(f"{op.kind} {node_name(op)!r} takes a variable in a way that cannot be frozen")
    # The node stays the same object, so that its results and its control edges stay as they are.
    op.name, op.attrs = plain.name, plain.attrs | placement(op)
    op.set_operands(plain.operands)
    plain.erase()
