"""A GraphDef, a SavedModel or a TF1 checkpoint in a TensorFlow session."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tensorferry.errors import CannotRun
from tensorferry.ir import Array
from tensorferry.ir.types import element_of, unknown
from tensorferry.runtimes.program import Answer, Call, Facts, Opening, Program, Rejected, TensorSpec, answer, gist
from tensorferry.runtimes.tensorflow import library
from tensorferry.runtimes.tensorflow.graphs import PLACEHOLDERS, node_of, spelled
from tensorferry.runtimes.tensorflow.library import Session, StatusError, Tensor
from tensorferry.runtimes.tensorflow.safety import check_safety
from tensorferry.runtimes.tensorflow.stored import Stored, read_stored
from tensorferry.schemas.tf_ops import is_stateful
from tensorferry.schemas.tf_protos import message_class
from tensorferry.schemas.tf_values import data_type_of, element_of_data_type, read_shape

_WRITES = re.compile(
    r"Assign|(Resource)?(Scatter(?!Nd$|NdNon)|StridedSliceAssign|CountUpTo)|LookupTable(Insert|Remove)|RngReadAndSkip"
)
# A JAX export writes its variables back on each call. With only these stateful ops, restoring it undoes a run.
_OF_A_JAX_EXPORT = {"XlaCallModule", "StatefulPartitionedCall", "VarHandleOp", "ReadVariableOp", "AssignVariableOp"}
# Serialized ConfigProtos, all for the CPU. PLAIN turns every optimizer off. TURNING has Grappler rewrite a
# channels-first graph as channels-last, the only layout that the CPU's kernels have.
DEFAULT = bytes.fromhex("0a07 0a03475055 1000")
PLAIN = DEFAULT + bytes.fromhex("5212 1a0b18ffffffffffffffffff01 5203980101")
TURNING = DEFAULT + bytes.fromhex("5205 5203900301")


class TensorFlowProgram(Program):
    def __init__(self, opening: Opening) -> None:
        self._stored = stored = read_stored(opening)
        self._trust, self._config = opening.trust, PLAIN if opening.is_plain else DEFAULT
        inputs, outputs, ports = _interface(stored, opening)
        self._inputs, self._outputs = [spelled(each.name) for each in inputs], [*map(spelled, outputs)]
        graph, paths = stored.graph, {name: np.array(os.fsencode(path), object) for name, path in stored.paths.items()}
        needed = graph.needed(self._outputs, {*self._inputs, *paths})
        self._setup = [name for name in (stored.restore, stored.init) if name]
        self._setup += [] if stored.init else graph.initializers(needed, with_variables=not stored.restore)
        self._nodes = graph.needed(self._setup, paths) | needed
        if not opening.trust:
            check_safety(graph, self._nodes, [name.removesuffix(":0") for name in paths])
        self._types = {name: data_type_of(each.element) for name, each in zip(self._inputs, inputs)}
        weights = {spelled(name): x for name, x in stored.weights.items() if self._nodes.pop(name, None)}
        self._types |= {name: graph.nodes[node_of(name)].attr["dtype"].type for name in weights}
        self._always = {name: self._tensor(name, array) for name, array in (paths | weights).items()}
        self._running = [
            *needed.values(),
            *(node for each in graph.called(needed.values()).values() for node in each.node_def),
        ]
        read = {tensor.removesuffix(":0") for node in needed.values() for tensor in node.input} | {*outputs}
        inner = frozenset(name for name in read if name.partition(":")[0] in needed and needed[node_of(name)].input)
        stateful = any(_WRITES.match(node.op) for node in self._running)
        self.facts = Facts(ports[0], ports[1], inner, stateful=stateful, simulates=True)
        self._kept: tuple[object, Session] | None = None  # the last session, and what it was made for
        self._is_written = self._needs_loader = False
        kinds = {node.op for node in self._running}
        self._can_reset = bool(stored.restore) and "XlaCallModule" in kinds
        self._can_reset &= not any(map(is_stateful, kinds - _OF_A_JAX_EXPORT))
        if opening.is_plain:
            with suppress(StatusError):  # `run` reports this error
                self._session(dict.fromkeys(self._inputs), {})

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        if self._needs_loader:
            from tensorferry.runtimes.tensorflow.loader import run_loaded

            return run_loaded(self._stored, self._inputs, self._outputs, calls, self._trust)
        try:
            return self._run_in_session(calls, watch)
        except StatusError as error:
            if error.code == library.RESOURCE_EXHAUSTED:
                raise MemoryError from error
            is_unset = error.code in (library.FAILED_PRECONDITION, library.NOT_FOUND)
            layouts = (node.attr["data_format"].s for node in self._running if "data_format" in node.attr)
            if is_unset and self._stored.folder and self._stored.signature and not watch:
                self._needs_loader = True  # some Keras 3 exports restore only copies of their variables in a session
            elif self._config != TURNING and any(each.startswith(b"NC") for each in layouts):
                self._config = TURNING
            elif error.code == library.INVALID_ARGUMENT and "OpKernel" not in str(error):
                raise Rejected(f"TensorFlow refuses it: {gist(error)}") from None
            else:
                raise CannotRun(f"TensorFlow cannot run the model: {gist(error)}") from None
        return self.run(calls, watch)

    def _tensor(self, name: str, array: Array) -> Tensor:
        return Tensor.of(array, self._types.setdefault(name, data_type_of(element_of(array.dtype))))

    def _run_in_session(self, calls: Sequence[Call], watch: Sequence[str]) -> list[Answer]:
        answers, session = [], None
        fetched = [*self._outputs, *map(spelled, watch)]
        # Grappler does not turn a node that is fetched, and may fuse away one that is only fetched.
        copied = dict.fromkeys({PLAIN: [], TURNING: fetched, DEFAULT: fetched[len(self._outputs) :]}[self._config])
        for inputs, given in calls:
            arrays = dict(zip(self._inputs, inputs, strict=True)) | {spelled(name): x for name, x in given.items()}
            feeds = {name: self._tensor(name, array) for name, array in arrays.items()} | self._always
            if session is None or not self.facts.stateful:
                ranks = {name: None if self._config == PLAIN else array.ndim for name, array in arrays.items()}
                session = self._session(ranks, copied)
            self._is_written = self.facts.stateful  # the next run must not find what this one writes
            passed = {at: feeds[name] for at, name in enumerate(self._outputs) if name in feeds}
            asked = [_copy_of(x) if x in copied else x for at, x in enumerate(fetched) if at not in passed]
            computed = iter(session.run({_stand_in(x): feeds[x] for x in feeds}, asked) if asked else ())
            results = [passed.get(at) or next(computed) for at in range(len(fetched))]
            self._types |= {name: tensor.data_type for name, tensor in zip(fetched, results)}
            answers.append(answer([each.array() for each in results], watch))
        return answers

    def _session(self, ranks: Mapping[str, int | None], copied: Collection[str]) -> Session:
        """A session in which these tensors are fed and the variables are restored. The last one is reused."""
        purpose = ranks, copied, self._config
        # XLA takes seconds to compile for a new session, so one that has been written to is reset if it can be.
        if self._kept is None or self._kept[0] != purpose or (self._is_written and not self._can_reset):
            self._kept = None
            session = Session(self._runnable({**ranks, **dict.fromkeys(self._always)}, copied), self._config)
        elif self._is_written:
            session, self._kept = self._kept[1], None
        else:
            return self._kept[1]
        for name in self._setup:
            session.run({_stand_in(name): tensor for name, tensor in self._always.items()}, nodes=[node_of(name)])
        self._kept, self._is_written = (purpose, session), False
        return session

    def _runnable(self, ranks: Mapping[str, int | None], copied: Iterable[str]) -> bytes:
        """A GraphDef for the CPU with only the nodes that were found safe. Each fed tensor becomes a Placeholder."""
        graph = self._stored.graph
        proto = message_class("GraphDef")(versions=graph.proto.versions)
        proto.node.extend(self._nodes.values())
        proto.library.function.extend(graph.called(proto.node).values())
        for node in proto.node:
            edges = [each for each in node.input if not each.startswith("^") or each[1:] in self._nodes]
            node.input[:] = [_stand_in(spelled(each)) if spelled(each) in ranks else each for each in edges]
        for name in (name for name in copied if node_of(name) in self._nodes):
            copy = proto.node.add(name=node_of(_copy_of(name)), op="Identity", input=[name])
            copy.attr["T"].type = graph.data_type(name)
        # Under XLA an index that is out of range is no error, so inputs that mean nothing would count as valid.
        needs_xla = self._config == DEFAULT or any(node.op.startswith("Xla") for node in self._running)
        hints = ["_class", "_output_shapes"]  # the stored shapes may be wrong after --input
        hints += [] if needs_xla else ["_XlaMustCompile"]
        for node in (*proto.node, *(node for each in proto.library.function for node in each.node_def)):
            node.device = ""
            if node.op.endswith("PartitionedCall"):  # it optimizes its function by settings of its own
                node.attr["config_proto"].s, node.attr["config"].s = self._config, b""
            for hint in hints:
                node.attr.pop(hint, None)
        for function in () if needs_xla else proto.library.function:
            function.attr.pop("_XlaMustCompile", None)
        for name, rank in ranks.items():
            fed = proto.node.add(name=node_of(_stand_in(name)), op="Placeholder")
            fed.attr["dtype"].type, fed.attr["shape"].shape.unknown_rank = self._types[name], rank is None
            for _ in range(rank or 0):
                fed.attr["shape"].shape.dim.add(size=-1)
        return bytes(proto.SerializeToString())


def _stand_in(tensor: str) -> str:
    return f"tensorferry_fed/{tensor.encode().hex()}:0"


def _copy_of(tensor: str) -> str:
    return f"tensorferry_fetched/{tensor.encode().hex()}:0"


def _interface(
    stored: Stored, opening: Opening
) -> tuple[Sequence[TensorSpec], Sequence[str], list[Sequence[TensorSpec]]]:
    """The tensors to feed, those to fetch, and the inputs and outputs to report if the opening names none."""
    if opening.inputs is not None:
        return opening.inputs, opening.outputs, [(), ()]
    if (chosen := stored.signature) is not None:
        ports = [
            [TensorSpec.of(key, chosen.types[name]) for key, name in side.items()]
            for side in (chosen.inputs, chosen.outputs)
        ]
        inputs = [port._replace(name=name) for port, name in zip(ports[0], chosen.inputs.values())]
        return inputs, [*chosen.outputs.values()], [*ports]
    nodes, outputs = stored.graph.nodes, opening.outputs
    if not (outputs and all(_is_tensor(nodes, name) for name in outputs)):
        outputs = stored.graph.sinks()
    inputs = [_port(node) for node in nodes.values() if node.op in PLACEHOLDERS]
    return inputs, outputs, [inputs, [TensorSpec(name, unknown, None) for name in outputs]]


def _is_tensor(nodes: Mapping[str, Any], name: str) -> bool:
    node, _, index = name.partition(":")
    return node in nodes and (index in ("", "0") or (index.isdecimal() and nodes[node].op != "Identity"))


def _port(placeholder: Any) -> TensorSpec:
    sizes = read_shape(placeholder.attr["shape"].shape).sizes if "shape" in placeholder.attr else None
    shape = tuple(None if size < 0 else size for size in sizes) if sizes else None  # old files write [] for any shape
    return TensorSpec(placeholder.name, element_of_data_type(placeholder.attr["dtype"].type), shape)
