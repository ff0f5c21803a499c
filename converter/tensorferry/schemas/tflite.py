"""The layout of a .tflite file: its tables, enums and options, as tools/generate_tflite_schema.py lists them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from tensorferry.ir import Array, Element, FunctionRef, Module, Origin, TensorType, types
from tensorferry.schemas.flatbuffer import Field

IN_BLOCKS = "stored_in_blocks"  # on a constant that the file holds as integers, with a scale for each block of a row

# What the importer records on the interface of @main.
ALIAS = "tensorferry.alias"  # what the signature calls an input or an output
STORED_SHAPE = "tensorferry.stored_shape"  # of an input with open sizes: the shape that LiteRT starts with
SIGNATURES = "tensorferry.signatures"  # on a function that nothing calls: its keys in the file, which may be none


class LiteTensors(NamedTuple):
    """Where the reader found each tensor, since LiteRT knows them only by their index."""

    subgraph: int = 0  # the one that is @main
    places: Mapping[str, tuple[int, int]] = {}  # by name, the index of its subgraph and its index in that


class StoredOp(NamedTuple):
    """An operator's version. A custom one also has its code and its options, and the key of those as attributes."""

    version: int
    code: str = ""
    content: memoryview | None = None
    attributes: Hashable = None


class StoredConstant(NamedTuple):
    """Weights that the reader unpacks. `sparsity` and `blocks` are the fields of the tables that say how."""

    type: TensorType
    content: memoryview
    sparsity: Mapping[str, Any] | None
    blocks: Mapping[str, Any] | None = None
    scales: Array | None = None


class StoredForms(NamedTuple):
    """What the IR does not say of a file's ops and tensors, so that they can be written as they were."""

    ops: Mapping[Origin, StoredOp] = {}
    constants: Mapping[str, StoredConstant] = {}
    shapes: Mapping[str, tuple[int, ...]] = {}  # of each tensor with open sizes: the shape that LiteRT starts with


class Metadata(NamedTuple):
    """Named bytes, and the files that are packed behind a model. They describe the first subgraph, with these ends."""

    entries: Sequence[tuple[str, memoryview]] = ()
    files: Sequence[tuple[str, bytes]] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()


class LiteFile(NamedTuple):
    """The rest of the file that a module was read from. Only writing a .tflite needs it, so most is read on demand."""

    signatures: tuple[str, ...] = ()  # the keys of @main
    input_sizes: Mapping[str, tuple[int | None, ...] | None] = {}
    metadata: Callable[[], Metadata] = Metadata
    stored_forms: Callable[[], StoredForms] = StoredForms
    others: Callable[[], Module | None] = lambda: None  # the other entries, with all that they call


with open(os.path.join(os.path.dirname(__file__), "tflite.json"), "rb") as _file:
    _SCHEMA = json.load(_file)
TABLES: dict[str, dict[str, Field]] = _SCHEMA["tables"]
OPTION_TABLES: dict[str, str] = _SCHEMA["options"]  # of each builtin op that has options

ELEMENTS = {
    "BOOL": types.boolean, "STRING": types.string, "RESOURCE": types.resource, "VARIANT": types.variant,
    "INT2": types.i2, "INT4": types.i4, "INT8": types.i8, "INT16": types.i16, "INT32": types.i32, "INT64": types.i64,
    "UINT4": types.u4, "UINT8": types.u8, "UINT16": types.u16, "UINT32": types.u32, "UINT64": types.u64,
    "FLOAT16": types.f16, "BFLOAT16": types.bf16, "FLOAT32": types.f32, "FLOAT64": types.f64,
    "COMPLEX64": types.c64, "COMPLEX128": types.c128,
}  # fmt: skip

# These ops change their variable tensors. In the IR the new values are further results.
UPDATE_IN_PLACE = (
    "LSTM", "RNN", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_RNN",
)  # fmt: skip

# The generated code holds enums as bare numbers, so it does not say which option has which.
_TYPE_OPTIONS = (
    "idx_out_type", "in_data_type", "key_dtype", "out_data_type", "out_type", "output_type", "quantized_bias_type",
    "value_dtype",
)  # fmt: skip
OPTION_ENUMS = dict.fromkeys(_TYPE_OPTIONS, "TensorType") | {
    "algorithm": "RngAlgorithm",
    "combiner": "CombinerType",
    "compare_type": "StablehloComparisonType",
    "comparison_direction": "StablehloComparisonDirection",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "reduce_function": "ReduceWindowFunction",
    "type": "LSHProjectionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}

# A float lowering need not read these. They repeat what the tensors say, or only choose among quantized kernels.
_REDUNDANT_OPTIONS = {
    *_TYPE_OPTIONS, "depth_multiplier", "num", "num_splits", "values_count", "asymmetric_quantize_inputs",
    "pot_scale_int16",
}  # fmt: skip


@cache
def enum_cases(enum: str) -> dict[int, str]:
    return {int(number): case for number, case in _SCHEMA["enums"][enum].items()}


def enum_case(enum: str, number: int) -> str:
    """The name of a case. One from a later release than ours is named by its number."""
    return enum_cases(enum).get(number) or f"{enum}_{number}"


@cache
def tensor_element(number: int) -> Element:
    name = enum_case("TensorType", number)
    return ELEMENTS.get(name) or types.element_named(f"!tfl.{name.lower().replace('-', '_')}")


def subgraph_name(index: int) -> str:
    return f"subgraph_{index}"


def names_subgraphs(option: str) -> bool:
    return "subgraph" in option or option == "called_computations"


def option_value(option: str, stored: Any) -> Any:
    """An option as an attribute: an enum is its name, a tensor type an `Element`, and a subgraph a `FunctionRef`."""
    if isinstance(stored, tuple):
        return tuple(option_value(option, each) for each in stored) if names_subgraphs(option) else stored
    if enum := OPTION_ENUMS.get(option):
        return tensor_element(stored) if enum == "TensorType" else enum_case(enum, stored)
    return FunctionRef(subgraph_name(stored)) if names_subgraphs(option) else stored


@cache
def option_defaults(kind: str) -> Mapping[str, Any]:
    """The defaults of those options of a builtin op that its lowering has to honour."""
    empty = {"vector": (), "string": ""}
    return {
        option: option_value(option, empty.get(form, default))
        for option, (_, form, _, default) in TABLES.get(OPTION_TABLES.get(kind, ""), {}).items()
        if option not in _REDUNDANT_OPTIONS
    }
