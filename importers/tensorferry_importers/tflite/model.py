"""A whole model: its subgraphs as functions, with the chosen one as `@main`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from tensorferry.errors import BadInput
from tensorferry.interface.records import Signatures, choose_signature
from tensorferry.ir import NAME, Function, Module
from tensorferry.ir.calls import functions_in
from tensorferry.schemas.tflite import ALIAS, SIGNATURES, STORED_SHAPE, LiteFile, LiteTensors, subgraph_name
from tensorferry_importers.tflite.carried import read_metadata, read_stored_forms
from tensorferry_importers.tflite.flatbuffer import Flatbuffer, Table, damaged, entry
from tensorferry_importers.tflite.options import op_kind
from tensorferry_importers.tflite.subgraph import SubgraphReader

Aliases = dict[str, dict[int, str]]  # for "inputs" and "outputs", what a signature calls each tensor


class Entry(NamedTuple):
    """A signature."""

    key: str
    subgraph: int
    aliases: Aliases


def read_tflite(data: memoryview, *, signature: str | None = None) -> Module:
    """The subgraph of a signature, or else the first, with all that it calls. Damage is found anywhere in the file."""
    model = Flatbuffer(data).root("Model")
    buffers = [buffer.view_or_appended("data", "offset", "size") for buffer in model["buffers"]]
    _check_unused_parts(model)
    kinds = [op_kind(code) for code in model["operator_codes"]]
    subgraphs = model["subgraphs"]
    if not subgraphs:
        raise damaged("it has no subgraph")
    entries = _entries(model, len(subgraphs))
    key, undecided = choose_signature(signature, entries)
    first = next((each for each in entries.values() if not each.subgraph), Entry("", 0, {}))
    chosen = first if key is None else entries[key]

    places: dict[str, tuple[int, int]] = {}
    readers, functions = {}, {}
    # The chosen subgraph is read first, so that its tensors keep their names.
    for index in sorted(range(len(subgraphs)), key=lambda index: index != chosen.subgraph):
        tensors = subgraphs[index]["tensors"]
        reader = SubgraphReader(subgraphs[index], tensors, _unique_names(tensors, index, places), buffers)
        name = subgraph_name(index)
        readers[name], functions[name] = reader, Function(name, reader.read(kinds))

    called = _reachable(functions, subgraph_name(chosen.subgraph))
    main = _entry_function("main", readers[called[0]], chosen.aliases)
    module = Module([main, *(functions[name] for name in called[1:])])
    module.variables = {name: variable for each in called for name, variable in readers[each].variables.items()}
    module.attach(LiteTensors(chosen.subgraph, places))
    module.attach(Signatures(undecided=undecided, key=chosen.key or None))
    if signature is None and key is not None and len(entries) > 1:
        module.note(f"of the signatures {', '.join(map(repr, entries))}, this is {key!r}; --signature takes another")

    twins = (each.key for each in entries.values() if each[1:] == chosen[1:])
    keys = tuple(filter(None, dict.fromkeys((chosen.key, *twins))))

    def read_again(name: str) -> SubgraphReader:
        """A fresh copy of a subgraph, since passes may have changed the first one."""
        reader = SubgraphReader(readers[name].subgraph, readers[name].tensors, readers[name].names, buffers)
        reader.read(kinds)
        return reader

    def others() -> Module | None:
        rest = [each for each in entries.values() if each.key not in keys]
        return _others(rest, readers.keys() - called, list(readers), read_again)

    sizes = {name: value.type.known_sizes for name, value in main.inputs}
    metadata = partial(read_metadata, model, buffers, readers[subgraph_name(0)])
    module.attach(LiteFile(keys, sizes, metadata, partial(read_stored_forms, model, [*readers.values()]), others))
    return module


def _others(
    signatures: list[Entry], unused: Set[str], names: list[str], read: Callable[[str], SubgraphReader]
) -> Module | None:
    """A module of all that was not chosen: these signatures, and the `unused` subgraphs that nothing refers to."""
    if not signatures and not unused:
        return None
    readers = {name: read(name) for name in names}
    functions = {name: Function(name, reader.block) for name, reader in readers.items()}
    named = {subgraph_name(each.subgraph) for each in signatures}.union(*map(_callees, functions.values()))
    unnamed = [Entry("", index, {}) for index in range(len(names)) if subgraph_name(index) in unused - named]
    module = Module()
    for key, index, aliases in (*signatures, *unnamed):
        own, *called = _reachable(functions, subgraph_name(index))
        is_free = own in unused and own not in module.functions  # two signatures may have one subgraph
        function = _entry_function(own if is_free else f"{own}/{key}", read(own), aliases)
        function.attrs[SIGNATURES] = (key,) if key else ()
        module.functions |= {function.name: function} | {name: functions[name] for name in called}
        module.variables |= {name: each for user in (own, *called) for name, each in readers[user].variables.items()}
    return module


def _check_unused_parts(model: Table) -> list[Any]:
    """Read the fields that a conversion does not need. A file that is cut short may lack only these."""
    names = [each["name"] for table in (model["metadata"], model["subgraphs"]) for each in table]
    return [model["description"], model["metadata_buffer"], names]


def _entries(model: Table, count: int) -> dict[str, Entry]:
    entries = {}
    for each in model["signature_defs"]:
        key = each["signature_key"]
        index = entry(range(count), each["subgraph_index"], "subgraph", f"signature {key!r}")
        names = {role: {item["tensor_index"]: item["name"] for item in each[role]} for role in ("inputs", "outputs")}
        entries[key] = Entry(key, index, names)
    return entries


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


def _entry_function(name: str, reader: SubgraphReader, aliases: Aliases) -> Function:
    def attributes(role: str) -> Iterator[dict[str, Any]]:
        for index in reader.subgraph[role]:
            attrs: dict[str, Any] = {NAME: reader.names[index]}
            if index in aliases.get(role, ()):
                attrs[ALIAS] = aliases[role][index]
            stored = reader.tensors[index]["shape"]
            if role == "inputs" and -1 not in stored and -1 in reader.tensors[index]["shape_signature"]:
                attrs[STORED_SHAPE] = stored
            yield attrs

    return Function(name, reader.block, None, attributes("inputs"), attributes("outputs"))
