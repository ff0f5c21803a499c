"""ONNX Runtime, after `onnx.checker`."""

from __future__ import annotations

import ctypes
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import onnxruntime
from google.protobuf.message import DecodeError
from onnxruntime.capi import onnxruntime_pybind11_state as status

from tensorferry.errors import BadInput, CannotRun, Malformed
from tensorferry.foreign import FETCH_AGAIN
from tensorferry.ir import Array
from tensorferry.ir.types import ELEMENTS, element_of, unknown
from tensorferry.opening import mapped
from tensorferry.runtimes.program import Answer, Call, Facts, Opening, Program, Rejected, TensorSpec, answer, gist
from tensorferry.schemas.onnx import DATA_TYPES, RUNTIME_VERSIONS, SOURCES, data_type, message_classes
from tensorferry.schemas.wire import merged, split

_QUANTIZED = ("QuantizeLinear", "DequantizeLinear", "QLinear")
_ELEMENTS = {DATA_TYPES[each.label]: each for each in reversed(ELEMENTS.values()) if each.label in DATA_TYPES}
_GRAPH, _INITIALIZERS, _RAW_DATA = 7, 5, 9  # field numbers, of ModelProto, GraphProto and TensorProto
_LARGE = 1 << 16  # bytes; a tensor this large is a weight, so no shape depends on its values
_REFUSALS = status.Fail, status.InvalidArgument, status.InvalidGraph, status.RuntimeException


def _compiled_part_of_onnx() -> Any:
    """Load only the extension module of `onnx`, which has the checker. The whole package is slow to import."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx_cpp2py_export", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ImportError("the package onnx is not installed")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


_ONNX = _compiled_part_of_onnx()


class OnnxProgram(Program):
    """State is the inputs that have an initializer, with their new values as the last outputs."""

    def __init__(self, opening: Opening) -> None:
        self._model, self._is_plain = opening.model, opening.is_plain
        self._data = mapped(self._model) if isinstance(self._model, str) else memoryview(self._model)
        try:
            proto, weights = _without_weights(self._data)
        except (DecodeError, Malformed):
            raise BadInput("the ONNX file is cut short, or damaged", FETCH_AGAIN) from None
        _require_runtime(proto)
        try:
            _ONNX.checker.check_model(proto.SerializeToString(), True)
        except (_ONNX.checker.ValidationError, _ONNX.shape_inference.InferenceError) as error:
            raise Rejected(f"onnx.checker refuses it: {gist(error)}") from None
        self._kept: tuple[object, Any] = None, None  # the last session, and what it was made for
        graph, defaults = proto.graph, {each.name for each in proto.graph.initializer} | weights.keys()
        self._state = [
            each.name
            for each in graph.input
            if each.name in defaults and weights.get(each.name, True) and proto.ir_version > 3
        ]
        if len(self._state) >= len(graph.output):  # some converters list their weights among the inputs
            self._state = []
        self._named = _named_values(proto)
        self.facts = Facts(
            [_port(each) for each in graph.input if each.name not in defaults],
            [_port(each) for each in graph.output[: len(graph.output) - len(self._state)]],
            frozenset(self._named),
            stateful=bool(self._state),
            simulates=any(node.op_type.startswith(_QUANTIZED) for node in _nodes(graph)),
        )
        with suppress(*_REFUSALS):  # `run` reports this error
            self._kept = ((), ()), self._session([], {})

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
        key = tuple(watched), tuple((name, array.ndim) for name, array in given.items())
        try:
            if key != self._kept[0]:
                self._kept = None, None
                self._kept = key, self._session(watched, given)
            session = self._kept[1]
            own = [each.name for each in session.get_outputs()][: len(self.facts.outputs) + len(self._state)]
            if any(each.type == "tensor(bfloat16)" for each in (*session.get_inputs(), *session.get_outputs())):
                return _run_with_bfloat16(session, own + watched, feeds)
            arrays = session.run(own + watched, {name: _recoded(array, _text) for name, array in feeds.items()})
        except _REFUSALS as error:
            if "alloc" in str(error):
                raise MemoryError from error
            raise Rejected(f"ONNX Runtime refuses it: {gist(error)}") from None
        return [_recoded(array, _bytes) for array in arrays]

    def _session(self, watched: list[str], given: Mapping[str, Array]) -> Any:
        options, model = onnxruntime.SessionOptions(), self._model
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if self._is_plain:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        if watched or given:
            if isinstance(model, str):
                options.add_session_config_entry(
                    "session.model_external_initializers_file_folder_path", os.path.dirname(model)
                )
            model = _opened_up(
                message_classes()["ModelProto"].FromString(self._data), watched, given
            ).SerializeToString()
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _require_runtime(model: Any) -> None:
    """Raise `CannotRun` if the installed ONNX Runtime is too old for the opset. That is not the file's fault."""
    opset = next((each.version for each in model.opset_import if not each.domain), 0)
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (needed := RUNTIME_VERSIONS.get(opset, ())):
        oldest = ".".join(map(str, needed))
        raise CannotRun(
            f"opset {opset} needs ONNX Runtime {oldest}, and {onnxruntime.__version__} is installed",
            "run pip install --upgrade onnxruntime",
        )


def _without_weights(data: memoryview) -> tuple[Any, dict[str, bool]]:
    """The model with inputs in the place of its large weights, which the checker would copy three times.

    With it comes, for each of those, whether it was an input already.
    """
    graphs, rest = split(data, _GRAPH)
    tensors, others = split(merged(graphs), _INITIALIZERS)
    model, weights = message_classes()["ModelProto"].FromString(rest), {}
    model.graph.MergeFromString(others)
    listed = {each.name for each in model.graph.input}
    for each in tensors:
        tensor = message_classes()["TensorProto"].FromString(split(each, _RAW_DATA)[1] if len(each) >= _LARGE else each)
        if len(each) < _LARGE and not tensor.external_data:
            model.graph.initializer.append(tensor)
            continue
        weights[tensor.name] = tensor.name in listed
        if tensor.name not in listed:
            _add_input(model.graph, tensor.name, tensor.data_type, tensor.dims)
    return model, weights


def _add_input(graph: Any, name: str, element: int, shape: Sequence[int | None]) -> None:
    type = graph.input.add(name=name).type.tensor_type
    type.elem_type = element
    type.shape.SetInParent()
    for size in shape:
        type.shape.dim.add(dim_value=size)


def _port(info: Any) -> TensorSpec:
    type = info.type.tensor_type
    shape = tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None for size in type.shape.dim
    )
    element = _ELEMENTS.get(type.elem_type, unknown)
    return TensorSpec(info.name, element, shape if type.HasField("shape") else None)


def _named_values(model: Any) -> dict[str, tuple[str, list[int]]]:
    """For each source tensor, the value that holds it and the order of axes that gives the source's layout."""
    values = dict.fromkeys(name for node in model.graph.node if node.op_type != "Constant" for name in node.output)
    for entry in model.metadata_props:
        if entry.key == SOURCES:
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
        _add_input(graph, _stand_in(name), data_type(element_of(array.dtype)), [None] * array.ndim)
    for name in set(watched).difference(each.name for each in graph.output):
        graph.output.add(name=name)
    return model


def _run_with_bfloat16(session: Any, names: list[str], feeds: Mapping[str, Array]) -> list[Array]:
    """ONNX Runtime does not know that type's NumPy form, so the arrays go in and out as bare memory."""
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    arrays = {name: np.asarray(array, order="C") for name, array in feeds.items()}
    values = {name: wrap(array, data_type(element_of(array.dtype))) for name, array in arrays.items()}
    results = []
    for value in session.run_with_ort_values(names, values):
        results.append(array := np.empty(value.shape(), _ELEMENTS[value.element_type()].dtype))
        if array.size:
            ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return results


def _text(entry: bytes | str) -> str:
    return entry.decode(errors="replace") if isinstance(entry, bytes) else entry


def _bytes(entry: str) -> bytes:
    return entry.encode()


def _recoded(array: Any, recode: Callable[[Any], object]) -> Array:
    """ONNX Runtime has strings as str, and the sources as bytes."""
    array = np.asarray(array)
    return (
        np.asarray(np.frompyfunc(recode, 1, 1)(array), object)
        if array.dtype.hasobject
        else np.asarray(array, order="C")
    )
