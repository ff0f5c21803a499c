"""A .tflite with Flex ops. No LiteRT package has their delegate, so the ops are run one by one.

LiteRT runs each builtin op, and TensorFlow each Flex op, as the delegate would. Loops and branches are followed here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from tensorferry.errors import CannotRun
from tensorferry.ir import Array
from tensorferry.ir.types import element_of
from tensorferry.runtimes.litert import cutting
from tensorferry.runtimes.litert.program import fetched, invoke
from tensorferry.runtimes.program import Answer, Call, Facts, Opening, Program, Rejected, answer, gist
from tensorferry.runtimes.tensorflow.harmless import is_harmless
from tensorferry.runtimes.tensorflow.library import Session, StatusError, Tensor
from tensorferry.runtimes.tensorflow.programs import PLAIN
from tensorferry.schemas.tf_protos import message_class, parse
from tensorferry.schemas.tf_values import data_type_of, element_of_data_type

Item: TypeAlias = Array | Tensor  # a tensor list has no NumPy form, so it stays TensorFlow's
Kernel: TypeAlias = Callable[[Sequence[Item]], Sequence[Item]]


class FlexProgram(Program):
    def __init__(self, opening: Opening) -> None:
        self._data, self._model = cutting.unpacked(opening.model)
        self._subgraph, self._indices = opening.details.subgraph, opening.details.indices
        self._inputs = [self._indices[each.name] for each in opening.inputs or ()]
        self._outputs = [self._indices[name] for name in opening.outputs]
        self._kernels: dict[Any, Kernel] = {}
        self._constants: dict[Any, Item] = {}
        self.facts = Facts(inner=frozenset(self._indices))

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        graph, wanted = self._model.subgraphs[self._subgraph], [*self._outputs, *map(self._indices.__getitem__, watch)]
        ops, answers = cutting.needed_ops(graph, set(self._inputs), set(wanted), bare=True), []
        for inputs, given in calls:
            values: dict[int, Item] = dict(zip(self._inputs, inputs, strict=True))
            try:
                results = self._walk(graph, ops, values, wanted, {self._indices[x]: given[x] for x in given})
            except (RuntimeError, ValueError, StatusError) as error:
                raise Rejected(f"LiteRT or TensorFlow refuses one of its ops: {gist(error)}") from None
            answers.append(answer([*map(np.asarray, results)], watch))
        return answers

    def _walk(
        self, graph: Any, ops: Sequence[Any], values: dict[int, Item], wanted: Sequence[int], given: Mapping[int, Item]
    ) -> list[Item]:
        def value(index: int) -> Item:
            return values[index] if index in values else self._constant(graph, index)

        for op in ops:
            if op not in self._kernels:
                self._kernels[op] = self._kernel(graph, op, set(values))
            operands = [given[index] if index in given else value(index) for index in cutting.listed(op.inputs)]
            values.update(zip(cutting.listed(op.outputs), self._kernels[op](operands)))
        return [*map(value, wanted)]

    def _call(self, subgraph: int, operands: Sequence[Item]) -> list[Item]:
        graph = self._model.subgraphs[subgraph]
        values = dict(zip(cutting.listed(graph.inputs), operands))
        return self._walk(graph, graph.operators or (), values, cutting.listed(graph.outputs), {})

    def _loop(self, options: Any, carried: Sequence[Item]) -> Sequence[Item]:
        while self._call(options.condSubgraphIndex, carried)[0]:
            carried = self._call(options.bodySubgraphIndex, carried)
        return carried

    def _kernel(self, graph: Any, op: Any, computed: set[int]) -> Kernel:
        options, name = op.builtinOptions, self._model.operatorCodes[op.opcodeIndex].customCode or b""
        if isinstance(options, schema.WhileOptionsT):
            return lambda operands: self._loop(options, operands)
        if isinstance(options, schema.IfOptionsT):
            return lambda x: self._call(options.thenSubgraphIndex if x[0] else options.elseSubgraphIndex, x[1:])
        if name.startswith(b"Flex"):
            return _flex_kernel(op)
        reads, writes = cutting.listed(op.inputs), cutting.listed(op.outputs)
        interpreter, places = self._alone(graph, [op], [index for index in reads if index in computed], writes)

        def kernel(operands: Sequence[Any]) -> list[Item]:
            invoke(interpreter, {places[index]: x for index, x in zip(reads, operands) if index in computed})
            return [fetched(interpreter, places[index]) for index in writes]

        return kernel

    def _constant(self, graph: Any, index: int) -> Item:
        if (tensor := graph.tensors[index]) not in self._constants:
            interpreter, places = self._alone(graph, [], [], [index])
            invoke(interpreter, {})
            self._constants[tensor] = fetched(interpreter, places[index])
        return self._constants[tensor]

    def _alone(self, graph: Any, ops: list[Any], inputs: list[int], outputs: list[int]) -> tuple[Any, dict[int, int]]:
        data, places = cutting.alone(self._data, self._model, graph, ops, inputs, outputs)
        return Interpreter(model_content=data, experimental_op_resolver_type=OpResolverType.BUILTIN_REF), places


def _flex_kernel(op: Any) -> Kernel:
    node = parse("NodeDef", bytes(flexbuffers.GetRoot(bytes(op.customOptions)).AsVector[1].AsStringBytes))
    if not is_harmless(node.op):
        raise CannotRun(f"the Flex op {node.op} is not known to be harmless, and is never run")
    sessions: list[Session] = []

    def kernel(operands: Sequence[Item]) -> list[Item]:
        tensors = (x if isinstance(x, Tensor) else Tensor.of(x, data_type_of(element_of(x.dtype))) for x in operands)
        feeds = {f"fed{at}": tensor for at, tensor in enumerate(tensors)}
        if not sessions:
            graph = message_class("GraphDef")()
            graph.node.add(name="op", op=node.op, input=feeds, attr=node.attr)
            for name, tensor in feeds.items():
                graph.node.add(name=name, op="Placeholder").attr["dtype"].type = tensor.data_type
            sessions.append(Session(graph.SerializeToString(), PLAIN))
        results = sessions[0].run(feeds, [f"op:{at}" for at in range(len(op.outputs))])
        return [x if element_of_data_type(x.data_type).kind == "opaque" else x.array() for x in results]

    return kernel
