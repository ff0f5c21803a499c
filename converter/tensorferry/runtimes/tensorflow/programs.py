"""A model in a TensorFlow session, or behind TF2's loader if it cannot run in one."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tensorferry.errors import CannotRun
from tensorferry.ir import Array
from tensorferry.ir.types import unknown
from tensorferry.runtimes.program import Answer, Call, Facts, Program, Rejected, TensorSpec, answer, gist
from tensorferry.runtimes.tensorflow.graphs import PLACEHOLDERS, node_of, spelled
from tensorferry.runtimes.tensorflow.safety import check_functions, check_safety
from tensorferry.runtimes.tensorflow.stored import Stored, read_stored
from tensorferry.schemas.tf_values import element_of_data_type, read_shape

_TRACE = re.compile(r"^Graph execution error:.*?\nNode: ", re.DOTALL)
_WRITES = re.compile(
    r"Assign|(Resource)?(Scatter(?!Nd$|NdNon)|StridedSliceAssign|CountUpTo)|LookupTable(Insert|Remove)|RngReadAndSkip"
)


def open_program(
    model: Any,
    trust: bool,
    signature: str | None,
    tags: Collection[str] | None,
    inputs: Sequence[str] | None,
    outputs: Sequence[str],
    assets: Collection[str] = (),
) -> Program:
    """Without `inputs`, the interface is found from the model, and `outputs` are only names to try first.

    `assets` are the files that a GraphDef may read.
    """
    stored = read_stored(model, tf.compat.v1.GraphDef, signature, tags, assets)
    if inputs is not None:
        return TensorFlowProgram(stored, trust, inputs, outputs)
    if (chosen := stored.signature) is not None:
        program = TensorFlowProgram(stored, trust, [*chosen.inputs.values()], [*chosen.outputs.values()])
        ports = [
            [TensorSpec.of(key, chosen.types[tensor]) for key, tensor in side.items()]
            for side in (chosen.inputs, chosen.outputs)
        ]
    else:
        nodes = stored.graph.nodes
        if not (outputs and all(_is_tensor(nodes, name) for name in outputs)):
            outputs = stored.graph.sinks()
        placeholders = [node for node in nodes.values() if node.op in PLACEHOLDERS]
        program = TensorFlowProgram(stored, trust, [node.name for node in placeholders], outputs)
        ports = [[*map(_port, placeholders)], [TensorSpec(name, unknown, None) for name in outputs]]
    program.facts = program.facts._replace(inputs=ports[0], outputs=ports[1])
    return program


def _is_tensor(nodes: Mapping[str, Any], name: str) -> bool:
    node, _, index = name.partition(":")
    return node in nodes and (index in ("", "0") or (index.isdecimal() and nodes[node].op != "Identity"))


def _port(placeholder: Any) -> TensorSpec:
    sizes = read_shape(placeholder.attr["shape"].shape).sizes if "shape" in placeholder.attr else None
    shape = tuple(None if size < 0 else size for size in sizes) if sizes else None  # old files write [] for any shape
    return TensorSpec(placeholder.name, element_of_data_type(placeholder.attr["dtype"].type), shape)


class TensorFlowProgram(Program):
    def __init__(self, stored: Stored, trust: bool, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self._stored, self._trust = stored, trust
        self._inputs, self._outputs = [*map(spelled, inputs)], [*map(spelled, outputs)]
        self._sessions: dict[tuple[Any, ...], Any] = {}
        self._optimized = self._needs_loader = False
        graph = stored.graph
        needed = graph.needed(self._outputs, {*self._inputs, *stored.paths})
        self._setup = [name for name in (stored.restore, stored.init) if name]
        self._setup += [] if stored.init else graph.initializers(needed, with_variables=not stored.restore)
        self._nodes = graph.needed(self._setup, stored.paths) | needed
        if not trust:
            check_safety(graph, self._nodes, [name.removesuffix(":0") for name in stored.paths])
        running = [
            *needed.values(),
            *(node for each in graph.called(needed.values()).values() for node in each.node_def),
        ]
        read = {tensor.removesuffix(":0") for node in needed.values() for tensor in node.input} | {*outputs}
        self.facts = Facts(
            "TensorFlow",
            inner=frozenset(name for name in read if name.partition(":")[0] in needed and needed[node_of(name)].input),
            stateful=any(_WRITES.match(node.op) for node in running),
        )

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        try:
            return self._run_loaded(calls) if self._needs_loader else self._run_in_session(calls, watch)
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError from error
        except (tf.errors.OpError, ValueError) as error:
            message = gist(_TRACE.sub("node ", str(getattr(error, "message", error))))
            is_unset = isinstance(error, tf.errors.FailedPreconditionError | tf.errors.NotFoundError)
            if is_unset and self._stored.folder and self._stored.signature and not (self._needs_loader or watch):
                self._needs_loader = True  # some Keras 3 exports restore only copies of their variables in a session
            elif not self._optimized and any(layout in message for layout in ("NHWC", "NCHW", "NCDHW", "NDHWC")):
                self._optimized = True  # CPU kernels are channels-last, but Grappler can turn a graph
                self._sessions.clear()
            elif isinstance(error, tf.errors.InvalidArgumentError | ValueError) and "OpKernel" not in message:
                raise Rejected(f"TensorFlow refuses it: {message}") from None
            else:
                raise CannotRun(f"TensorFlow cannot run the model: {message}") from None
        return self.run(calls, watch)

    def _run_in_session(self, calls: Sequence[Call], watch: Sequence[str]) -> list[Answer]:
        paths = {name: np.array(os.fsencode(path), object) for name, path in self._stored.paths.items()}
        feeds = [
            dict(zip(self._inputs, inputs, strict=True)) | {spelled(name): x for name, x in given.items()} | paths
            for inputs, given in calls
        ]
        stand_ins = {name: f"tensorferry_fed/{at}:0" for at, name in enumerate(feeds[0])}
        key = tuple((name, array.ndim) for name, array in feeds[0].items())
        session = self._sessions.get(key)
        if session is None:
            session = self._session(self._runnable(feeds[0], stand_ins))
            for name in self._setup:
                session.run(node_of(name), {stand_ins[name]: path for name, path in paths.items()})
            if not self.facts.stateful:
                self._sessions[key] = session
        fetched = [*(stand_ins.get(name, name) for name in self._outputs), *map(spelled, watch)]
        if self._optimized:  # Grappler leaves a node that is fetched as it is
            with session.graph.as_default():
                fetched = [tf.identity(session.graph.get_tensor_by_name(name)) for name in fetched]
        results = (session.run(fetched, {stand_ins[name]: array for name, array in each.items()}) for each in feeds)
        return [answer([_plain(array) for array in arrays], watch) for arrays in results]

    def _config(self) -> Any:
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        options = config.graph_options
        options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
        options.rewrite_options.disable_meta_optimizer = not self._optimized
        options.rewrite_options.cpu_layout_conversion = options.rewrite_options.NCHW_TO_NHWC
        return config

    def _session(self, proto: Any) -> Any:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(proto, name="")
        return tf.compat.v1.Session(graph=graph, config=self._config())

    def _runnable(self, fed: Mapping[str, Array], stand_ins: Mapping[str, str]) -> Any:
        """The nodes that were found safe and no others, on the CPU. Who reads a fed tensor reads a new Placeholder."""
        graph = self._stored.graph
        proto = tf.compat.v1.GraphDef(versions=graph.proto.versions)
        proto.node.extend(self._nodes.values())
        proto.library.function.extend(graph.called(proto.node).values())
        for node in proto.node:
            edges = [each for each in node.input if not each.startswith("^") or each[1:] in self._nodes]
            node.input[:] = [stand_ins.get(spelled(each), each) for each in edges]
        for node in (*proto.node, *(node for each in proto.library.function for node in each.node_def)):
            node.device = ""
            if node.op.endswith("PartitionedCall"):  # it optimizes its function by settings of its own
                node.attr["config_proto"].s, node.attr["config"].s = self._config().SerializeToString(), b""
            for hint in ("_class", "_output_shapes"):  # --input may overrule the shapes
                node.attr.pop(hint, None)
        for name, array in fed.items():
            old, new = graph.nodes.get(node_of(name)), proto.node.add(name=node_of(stand_ins[name]), op="Placeholder")
            declared = old.attr["dtype"].type if old is not None and old.op in PLACEHOLDERS else None
            new.attr["dtype"].type = declared or tf.as_dtype(array.dtype).as_datatype_enum
            new.attr["shape"].shape.CopyFrom(tf.TensorShape([None] * array.ndim).as_proto())
        return proto

    def _run_loaded(self, calls: Sequence[Call]) -> list[Answer]:
        stored, signature = self._stored, self._stored.signature
        assert signature is not None
        inputs, outputs = (
            {spelled(tensor): key for key, tensor in side.items()} for side in (signature.inputs, signature.outputs)
        )
        if inputs.keys() != set(self._inputs) or not outputs.keys() >= set(self._outputs):
            raise CannotRun("TensorFlow can run this model only through its signature, not from or to inner tensors")
        if not self._trust:
            check_functions(stored.graph, _loadable_functions(stored))
        model = tf.saved_model.load(stored.folder, tags=stored.tags)
        answers = []
        for call in calls:
            results = model.signatures[signature.name](
                **{inputs[name]: tf.constant(x) for name, x in zip(self._inputs, call.inputs)}
            )
            answers.append(Answer([_plain(results[outputs[name]].numpy()) for name in self._outputs], {}))
        return answers


def _loadable_functions(stored: Stored) -> list[str]:
    """TF2's loader may call any function, except the graph's own saver if the saved objects do not name that."""
    graph, metas = stored.graph, tf.__internal__.saved_model.parse_saved_model(stored.folder).meta_graphs
    objects = b"".join(meta.object_graph_def.SerializeToString() for meta in metas)
    saver = graph.called(graph.needed(filter(None, (stored.save, stored.restore)), stored.paths).values())
    return [name for name in graph.functions if name not in saver or name.encode() in objects or not objects]


def _plain(value: Any) -> Array:
    """A quantized type is a record of one integer, and a lone string is not an array."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return array.view(array.dtype[0]) if array.dtype.names else array
