"""ONNX Runtime, after `onnx.checker`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnxruntime.capi import onnxruntime_pybind11_state as status

from tensorferry.errors import BadInput
from tensorferry.ir import Array
from tensorferry.ir.types import element_of
from tensorferry.runtimes.program import Answer, Call, Facts, Program, Rejected, TensorSpec, answer, gist

_SOURCES = "tensorferry.sources"
_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "QLinear")


class OnnxProgram(Program):
    """State is the inputs that have an initializer, with their new values as the last outputs."""

    def __init__(self, model: str | bytes) -> None:
        self._model = model
        try:
            proto = self._parsed()
        except DecodeError:
            raise BadInput("the ONNX file is cut short, or damaged", "download or copy it again") from None
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise Rejected(f"onnx.checker refuses it: {gist(error)}") from None
        self._sessions: dict[tuple[Any, ...], Any] = {}
        graph, defaults = proto.graph, {each.name for each in proto.graph.initializer}
        self._state = [each.name for each in graph.input if each.name in defaults and proto.ir_version > 3]
        if len(self._state) >= len(graph.output):  # some converters list their weights among the inputs
            self._state = []
        self._named = _named_values(proto)
        self.facts = Facts(
            "ONNX Runtime",
            [_port(each) for each in graph.input if each.name not in defaults],
            [_port(each) for each in graph.output[: len(graph.output) - len(self._state)]],
            frozenset(self._named),
            stateful=bool(self._state),
            rounds_freely=any(node.op_type.startswith(_QUANTIZED) for node in _nodes(graph)),
        )

    def _parsed(self) -> Any:
        if isinstance(self._model, bytes):
            return onnx.load_from_string(self._model)
        return onnx.load(self._model, "protobuf", load_external_data=False)

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        watched, answers = [self._named[name] for name in watch], []
        state: dict[str, Array] = {}
        for call in calls:
            given = {}
            for name, array in call.given.items():
                value, order = self._named[name]
                given[value] = array.transpose(np.argsort(order)) if order else array
            feeds = dict(zip((each.name for each in self.facts.inputs), call.inputs, strict=True))
            feeds |= {_stand_in(value): array for value, array in given.items()}
            arrays = self._call([value for value, _ in watched], given, feeds | state)
            own, end = len(self.facts.outputs), len(arrays) - len(watch)
            state = dict(zip(self._state, arrays[own:end]))
            inner = [array.transpose(order) if order else array for array, (_, order) in zip(arrays[end:], watched)]
            outputs = [given.get(each.name, array) for each, array in zip(self.facts.outputs, arrays)]
            answers.append(answer(outputs + inner, watch))
        return answers

    def _call(self, watched: list[str], given: Mapping[str, Array], feeds: Mapping[str, Array]) -> list[Array]:
        key = tuple(watched), tuple((name, array.shape) for name, array in given.items())
        try:
            if key not in self._sessions:
                self._sessions[key] = self._session(watched, given)
            session = self._sessions[key]
            own = [each.name for each in session.get_outputs()][: len(self.facts.outputs) + len(self._state)]
            arrays = session.run(own + watched, {name: _recoded(array, _text) for name, array in feeds.items()})
        except (status.Fail, status.InvalidArgument, status.InvalidGraph, status.RuntimeException) as error:
            if "alloc" in str(error):
                raise MemoryError from error
            raise Rejected(f"ONNX Runtime refuses it: {gist(error)}") from None
        return [_recoded(array, _bytes) for array in arrays]

    def _session(self, watched: list[str], given: Mapping[str, Array]) -> Any:
        options, model = onnxruntime.SessionOptions(), self._model
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if watched or given:
            if isinstance(model, str):
                options.add_session_config_entry(
                    "session.model_external_initializers_file_folder_path", os.path.dirname(model)
                )
            model = _opened_up(self._parsed(), watched, given).SerializeToString()
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _port(info: Any) -> TensorSpec:
    type = info.type.tensor_type
    shape = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in type.shape.dim
    )
    element = element_of(onnx.helper.tensor_dtype_to_np_dtype(type.elem_type))
    return TensorSpec(info.name, element, shape if type.HasField("shape") else None)


def _named_values(model: Any) -> dict[str, tuple[str, list[int]]]:
    """For each source tensor, the value that holds it and the order of axes that gives the source's layout."""
    values = dict.fromkeys(name for node in model.graph.node if node.op_type != "Constant" for name in node.output)
    for entry in model.metadata_props:
        if entry.key == _SOURCES:
            sources = json.loads(entry.value).items()
            return {source[0]: (name, [*source, []][2]) for name, source in sources if name in values}
    return {spelling: (name, []) for name in values for spelling in (name.removesuffix(":0"), name)}


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)


def _stand_in(name: str) -> str:
    return f"{name} (given)"


def _opened_up(model: Any, watched: list[str], given: Mapping[str, Array]) -> Any:
    """Make the watched values outputs, and let the readers of the given ones read new inputs."""
    graph = model.graph
    for node in _nodes(graph):
        node.input[:] = [_stand_in(name) if name in given else name for name in node.input]
    for name, array in given.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(_stand_in(name), element, array.shape))
    for name in set(watched).difference(each.name for each in graph.output):
        graph.output.add(name=name)
    return model


def _text(entry: bytes | str) -> str:
    return entry.decode(errors="replace") if isinstance(entry, bytes) else entry


def _bytes(entry: str) -> bytes:
    return entry.encode()


def _recoded(array: Any, recode: Any) -> Array:
    """ONNX Runtime has strings as str, and the sources as bytes."""
    array = np.asarray(array)
    return (
        np.asarray(np.frompyfunc(recode, 1, 1)(array), object)
        if array.dtype.hasobject
        else np.asarray(array, order="C")
    )
