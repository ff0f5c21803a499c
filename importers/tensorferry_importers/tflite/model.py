"""A whole model: its subgraphs as functions, with the chosen one as `@main`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tensorferry.errors import BadInput
from tensorferry.interface.records import Signatures, choose_signature
from tensorferry.ir import NAME, Function, Module
from tensorferry.ir.calls import functions_in
from tensorferry.schemas.tflite import ALIAS, STORED_SHAPE, LiteTensors, subgraph_name
from tensorferry_importers.tflite.flatbuffer import Flatbuffer, Table, damaged, entry
from tensorferry_importers.tflite.options import op_kind
from tensorferry_importers.tflite.subgraph import SubgraphReader

Aliases = dict[str, dict[int, str]]  # for "inputs" and "outputs", what a signature calls each tensor


def read_tflite(data: memoryview, *, signature: str | None = None) -> Module:
    """The subgraph of a signature, or else the first, with all that it calls. Damage is found anywhere in the file."""
    model = Flatbuffer(data).root("Model")
    buffers = [buffer.view_or_appended("data", "offset", "size") for buffer in model["buffers"]]
    _check_unused_parts(model)
    kinds = [op_kind(code) for code in model["operator_codes"]]
    subgraphs = model["subgraphs"]
    if not subgraphs:
        raise damaged("it has no subgraph")
    signatures = _signatures(model, len(subgraphs))
    key, undecided = choose_signature(signature, signatures)
    main, aliases = (0, {}) if key is None else signatures[key]

    places: dict[str, tuple[int, int]] = {}
    readers, functions = {}, {}
    for index in sorted(range(len(subgraphs)), key=lambda index: index != main):  # so that its tensors keep their names
        tensors = subgraphs[index]["tensors"]
        reader = SubgraphReader(subgraphs[index], tensors, _unique_names(tensors, index, places), buffers)
        name = subgraph_name(index)
        readers[name], functions[name] = reader, Function(name, reader.read(kinds))

    called = _reachable(functions, subgraph_name(main))
    module = Module([_entry_function(readers[called[0]], aliases), *(functions[name] for name in called[1:])])
    module.variables = {name: variable for each in called for name, variable in readers[each].variables.items()}
    module.attach(LiteTensors(main, places))
    module.attach(Signatures(undecided=undecided))
    if signature is None and key is not None and len(signatures) > 1:
        module.note(f"of the signatures {', '.join(map(repr, signatures))}, this is {key!r}; --signature takes another")
    return module


def _check_unused_parts(model: Table) -> list[Any]:
    """A file is written from its end, so one that is cut short may lack only these."""
    names = [each["name"] for table in (model["metadata"], model["subgraphs"]) for each in table]
    return [model["description"], model["metadata_buffer"], names]


def _signatures(model: Table, count: int) -> dict[str, tuple[int, Aliases]]:
    """The subgraph of each, and its names for the tensors."""
    signatures: dict[str, tuple[int, Aliases]] = {}
    for each in model["signature_defs"]:
        index = entry(range(count), each["subgraph_index"], "subgraph", f"signature {each['signature_key']!r}")
        keys = {role: {item["tensor_index"]: item["name"] for item in each[role]} for role in ("inputs", "outputs")}
        signatures[each["signature_key"]] = index, keys
    return signatures


def _unique_names(tensors: Sequence[Table], subgraph: int, places: dict[str, tuple[int, int]]) -> list[str]:
    """LiteRT knows tensors by their index, so a file may leave names out or repeat them."""
    names = []
    for index, tensor in enumerate(tensors):
        name = tensor["name"] or f"tensor_{index}"
        while name in places:
            name += f"_{subgraph}_{index}" if subgraph else f"_{index}"
        places[name] = subgraph, index
        names.append(name)
    return names


def _callees(function: Function) -> list[str]:
    ops = function.body.ops()
    return functions_in(attribute for op in ops if op.name.startswith("tfl.") for attribute in op.attrs.values())


def _reachable(functions: dict[str, Function], main: str) -> list[str]:
    found, seen = [main], {main}
    for name in found:
        for callee in _callees(functions[name]):
            if callee == main:
                raise BadInput("the model is recursive: its main subgraph calls itself")
            if callee not in functions:
                raise damaged(f"an op calls {callee.replace('_', ' ')}, but there are {len(functions)}")
            if callee not in seen:
                seen.add(callee)
                found.append(callee)
    return found


def _entry_function(reader: SubgraphReader, aliases: Aliases) -> Function:
    def attributes(role: str) -> Iterator[dict[str, Any]]:
        for index in reader.subgraph[role]:
            attrs: dict[str, Any] = {NAME: reader.names[index]}
            if index in aliases.get(role, ()):
                attrs[ALIAS] = aliases[role][index]
            stored = reader.tensors[index]["shape"]
            if role == "inputs" and -1 not in stored and -1 in reader.tensors[index]["shape_signature"]:
                attrs[STORED_SHAPE] = stored
            yield attrs

    return Function("main", reader.block, None, attributes("inputs"), attributes("outputs"))
