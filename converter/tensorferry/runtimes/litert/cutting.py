"""A part of a .tflite model as a model of its own. It is edited with LiteRT's classes, and not through our importer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tensorferry.ir import Array
from tensorferry.runtimes.program import Cut, Opening


class _AlignedBuffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> Any:
        builder.Prep(16, len(self.data))  # the kernels take it for granted
        return super().Pack(builder)


def unpacked(file: str | bytes) -> tuple[bytes, Any]:
    data = Path(file).read_bytes() if isinstance(file, str) else file
    return data, schema.ModelT.InitFromPackedBuf(data, 0)


def part_as_file(opening: Opening, part: Cut) -> tuple[str, bytes, list[str]]:
    subgraph, indices, *_ = opening.details
    inputs = [indices[name] for name in part.inputs]
    return ".tflite", cut(opening.model, subgraph, inputs, [indices[part.output]], bare=True), list(part.inputs)


def cut(
    file: str | bytes,
    subgraph: int,
    inputs: Sequence[int],
    outputs: Sequence[int],
    given: Mapping[int, Array] = {},
    *,
    bare: bool = False,
) -> bytes:
    """A model whose first subgraph leads from these tensors to those. Tensors keep their indices.

    The readers of each tensor in `given` read a new input instead. Ops that work through state stay, unless `bare`.
    Weights that nothing reads are left out.
    """
    data, model = unpacked(file)
    graph = model.subgraphs[0] = model.subgraphs[subgraph]
    model.signatureDefs = model.metadata = model.metadataBuffer = None
    graph.operators = needed_ops(graph, set(inputs), set(outputs), bare)
    stand_ins = {index: len(graph.tensors) + at for at, index in enumerate(given)}
    graph.tensors += [copy(graph.tensors[index]) for index in given]
    for op in graph.operators if given else ():
        op.inputs = [stand_ins.get(index, index) for index in op.inputs]
    graph.inputs, graph.outputs = [*inputs, *stand_ins.values()], list(outputs)
    read = {*outputs, *(index for op in graph.operators for index in listed(op.inputs))}.difference(inputs)
    details = [getattr(graph.tensors[index].quantization, "details", None) for index in read]
    read |= {each.scales for each in details if isinstance(each, schema.BlockwiseQuantizationT)}
    for index, tensor in enumerate(graph.tensors):
        if index not in read:
            tensor.buffer, tensor.sparsity = 0, None
    used = {tensor.buffer for each in model.subgraphs for tensor in each.tensors or ()}
    model.buffers = [_kept(data, each) if at in used else schema.BufferT() for at, each in enumerate(model.buffers)]
    return _packed(model)


def alone(
    data: bytes, model: Any, graph: Any, ops: Sequence[Any], inputs: Sequence[int], outputs: Sequence[int]
) -> tuple[bytes, dict[int, int]]:
    """A model with only these ops and their tensors, and the index that each of those has in it."""
    used = dict.fromkeys([*(index for op in ops for index in listed(op.inputs)), *outputs])
    places = {index: at for at, index in enumerate(used)}
    tensors, ops, buffers = [copy(graph.tensors[index]) for index in used], [*map(copy, ops)], [schema.BufferT()]
    for tensor in tensors:
        buffers.append(_kept(data, model.buffers[tensor.buffer]))
        tensor.buffer = len(buffers) - 1
    codes = [model.operatorCodes[op.opcodeIndex] for op in ops]
    for at, op in enumerate(ops):
        op.opcodeIndex = at
        op.inputs, op.outputs = ([places.get(index, -1) for index in side] for side in (op.inputs, op.outputs))
    ends = ([places[index] for index in dict.fromkeys(side)] for side in (inputs, outputs))
    subgraph = schema.SubGraphT(tensors, *ends, ops)
    return _packed(schema.ModelT(model.version, codes, [subgraph], buffers=buffers)), places


def _packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def listed(indices: Any) -> list[int]:
    return [] if indices is None else [int(index) for index in indices if index >= 0]


def needed_ops(graph: Any, fed: set[int], fetched: set[int], bare: bool) -> list[Any]:
    ops = graph.operators or []
    # An op with no result, such as ASSIGN_VARIABLE, can stay only if all that it reads can still be computed.
    computed = {*listed(graph.inputs), *(index for op in ops for index in listed(op.outputs))}
    known = fed | set(range(len(graph.tensors))) - computed
    for op in ops:
        if known.issuperset(listed(op.inputs)):
            known.update(listed(op.outputs))
    wanted, kept = fetched - fed, []
    for op in reversed(ops):
        reads, writes = listed(op.inputs), listed(op.outputs)
        if not wanted.isdisjoint(writes) or not (writes or bare or not known.issuperset(reads)):
            wanted.update(set(reads) - fed)
            kept.append(op)
    return kept[::-1]


def _kept(data: bytes, buffer: Any) -> Any:
    """A copy of a buffer, with its data inline. A large model stores that data after the flatbuffer."""
    content = np.frombuffer(data, np.uint8, buffer.size, buffer.offset) if buffer.offset > 1 else buffer.data
    return schema.BufferT() if content is None else _AlignedBuffer(data=content)
