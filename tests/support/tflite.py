"""Write .tflite models directly, with any options, types and quantization. LiteRT's reference kernels are the oracle.

lite_model("ADD", case(noise(2, 3), const(1.0), fused_activation_function="RELU"))
lite_model("TANH", case(quantized(noise(4, dtype="int8"), 0.1, -3), results=typed("int8", 1 / 128)))
lite_graph(lambda graph, x: graph.op("ABS", graph.op("NEG", x)), case(noise(3)))
"""

from typing import NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from tensorferry.schemas.tflite import OPTION_ENUMS, OPTION_TABLES
from tests.support.cases import Model, Operand, operand


class Typed(NamedTuple):
    """The type of a result or an intermediate. LiteRT works out the shape, unless one is given."""

    dtype: str  # NumPy's name, or "int4", "string", "resource" and so on
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    shape: tuple | None = None


typed = Typed


class LiteOperand(Operand):
    """An operand with what only a .tflite can say of it. `details` survives `const`, `operand` and `case`."""

    def _replace(self, **changes):
        return _detailed(Operand(*self)._replace(**changes), **self.details)


def _detailed(value, **details):
    value = operand(value)
    result = LiteOperand(*value)
    result.details = getattr(value, "details", {}) | details
    return result


def quantized(value, scale, zero_point=0, axis=0, dtype=None):
    """Stored integers and their scale, which may be a list for `axis`. With dtype "int4" or "int2" they are packed."""
    return _detailed(value, type=Typed(dtype or operand(value).array.dtype.name, scale, zero_point, axis))


def variable(value):
    """A variable tensor with the type and shape of `value`. LiteRT gives it its first value."""
    return _detailed(value, is_variable=True)


def _type_of(value):
    dtype = value.array.dtype
    return getattr(value, "details", {}).get("type") or Typed("string" if dtype.kind in "OSU" else dtype.name)


def _stored(array, dtype):
    if dtype == "string":
        entries = [each.encode() if isinstance(each, str) else each for each in array.flat]
        bounds = np.cumsum([4 * (len(entries) + 2), *map(len, entries)])
        return np.int32([len(entries), *bounds]).tobytes() + b"".join(entries)
    if bits := {"int4": 4, "uint4": 4, "int2": 2}.get(dtype):
        low_bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
        return np.packbits(low_bits, bitorder="little").tobytes()
    return array.tobytes()


def _options_table(kind, options):
    table = getattr(schema, OPTION_TABLES[kind] + "T")()
    for name, value in options.items():
        first, *rest = name.split("_")
        field = first + "".join(word.title() for word in rest)
        assert hasattr(table, field), f"{kind} has no option {name}"
        if isinstance(value, str) and name in OPTION_ENUMS:
            cases = vars(getattr(schema, OPTION_ENUMS[name]))
            value = cases[value if value in cases else value.upper()]
        setattr(table, field, value)
    return table


class Tensor(NamedTuple):
    index: int
    type: Typed
    is_constant: bool


class _AlignedBuffer(schema.BufferT):
    def Pack(self, builder):  # LiteRT's kernels take the data to be aligned
        builder.Prep(16, len(self.data))
        self.data = np.frombuffer(bytes(self.data), np.uint8)
        return super().Pack(builder)


class LiteGraph:
    """One subgraph. `model` and `subgraph` are the schema's own objects, for a test that wants to damage them."""

    def __init__(self, model=None):
        self.model = model or schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.subgraph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.subgraph)
        self.fed = {}

    def _tensor(self, type, name, is_constant=False, **fields):
        tensor = schema.TensorT(type=getattr(schema.TensorType, type.dtype.upper()), name=name, **fields)
        if type.shape is not None:
            tensor.shape, tensor.hasRank = list(type.shape), True
        if type.scale is not None:
            scales = np.float32(type.scale).reshape(-1)
            zero_points = np.broadcast_to(np.int64(type.zero_point), scales.shape).copy()
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zero_points, quantizedDimension=type.axis
            )
        self.subgraph.tensors.append(tensor)
        return Tensor(len(self.subgraph.tensors) - 1, type, is_constant)

    def _fresh_name(self):
        return f"t{self.index}_{len(self.subgraph.tensors)}"

    def tensor(self, value):
        """An operand of a row becomes an input, unless it is marked. A bare array becomes a constant."""
        if value is None or isinstance(value, Tensor):
            return value
        if not isinstance(value, Operand):
            value = operand(value)._replace(is_constant=True)
        type = _type_of(value)._replace(shape=value.array.shape)
        if getattr(value, "details", {}).get("is_variable"):
            return self._tensor(type, self._fresh_name(), True, isVariable=True)
        if value.is_constant:
            self.model.buffers.append(_AlignedBuffer(data=_stored(value.array, type.dtype)))
            return self._tensor(type, self._fresh_name(), True, buffer=len(self.model.buffers) - 1)
        name = self._fresh_name() if self.index else f"x{len(self.fed)}"
        signature = [-1 if size is None else size for size in value.declared_shape] if value.open else None
        tensor = self._tensor(type, name, shapeSignature=signature)
        self.subgraph.inputs.append(tensor.index)
        self.fed[name] = value
        return tensor

    def op(self, kind, *operands, results=None, intermediates=(), version=1, custom_options=None, **options):
        """Add an op. `results` is a type or a list of them: by default that of the first operand that is not constant.

        A `kind` that is not builtin is a custom op. Its options go in a flexbuffer, unless `custom_options` has bytes.
        """
        tensors = [self.tensor(each) for each in operands]
        if results is None:
            results = min(filter(None, tensors), key=lambda each: each.is_constant).type._replace(shape=None)
        types = [Typed(each) if isinstance(each, str) else each for each in _listed(results)]
        made = [self._tensor(type, self._fresh_name()) for type in types]
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes),
            inputs=[each.index if each else -1 for each in tensors],
            outputs=[each.index for each in made],
            intermediates=[self._tensor(type, self._fresh_name()).index for type in intermediates] or None,
        )
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(deprecatedBuiltinCode=min(number, 127), builtinCode=number, version=version)
        if number == schema.BuiltinOperator.CUSTOM:
            code.customCode = kind
            operator.customOptions = list(flexbuffers.Dumps(options) if custom_options is None else custom_options)
        elif kind in OPTION_TABLES:
            table = _options_table(kind, options)
            if number := getattr(schema.BuiltinOptions, OPTION_TABLES[kind], 0):
                operator.builtinOptionsType, operator.builtinOptions = number, table
            else:
                operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, OPTION_TABLES[kind])
                operator.builtinOptions2 = table
        else:
            assert not options, f"{kind} has no options"
        self.model.operatorCodes.append(code)
        self.subgraph.operators.append(operator)
        return made if isinstance(results, list) else made[0]

    def build(self, function, *operands, **attrs):
        """Fill the subgraph: `function(graph, *tensors, **attrs)` returns its output, or a list of them."""
        flat = [each for value in operands for each in _listed(value)]
        outputs = function(self, *map(self.tensor, flat), **attrs)
        self.subgraph.outputs = [each.index for each in _listed(outputs) if each]
        return self

    def function(self, function, *operands):
        """Add another subgraph, for IF, WHILE and the like, and give its index. The operands are like its inputs."""
        return LiteGraph(self.model).build(function, *map(operand, operands)).index

    def data(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def _listed(value):
    return value if isinstance(value, list) else [value]


def run_lite(data, calls, kernels=OpResolverType.BUILTIN_REF):
    """The outputs of each call in turn, from LiteRT."""
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    results = []
    for arrays in calls:
        for detail, array in zip(interpreter.get_input_details(), arrays, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()])
    return results


def lite_graph(function, row, *, calls=1, key=None):
    """The model that `function(graph, *tensors, **attrs)` builds. Each further call gets the inputs shuffled."""
    key = "lite", key or function, calls
    if key not in row.models:
        graph = LiteGraph().build(function, *row.operands, **row.attrs)
        first, rng = [value.array for value in graph.fed.values()], np.random.default_rng(0)
        later = [[rng.permutation(a.reshape(-1)).reshape(a.shape) for a in first] for _ in range(calls - 1)]
        data, feeds = graph.data(), [first, *later]
        row.models[key] = Model(data, feeds, run_lite(data, feeds), refused_by=row.refused_by)
    return row.models[key]


def lite_model(kind, row, *, calls=1, **fixed):
    """A model of one op. The row's attributes, and `fixed`, are the keywords of `LiteGraph.op`."""

    def one_op(graph, *tensors, **attrs):
        return graph.op(kind, *tensors, **fixed | attrs)

    return lite_graph(one_op, row, calls=calls, key=(kind, repr(fixed)))
