"""The parts of a .tflite file that only another .tflite file can hold. They are read only when one is written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorferry.ir import Origin
from tensorferry.ir.attributes import attribute_key
from tensorferry.schemas.tflite import Metadata, StoredConstant, StoredForms, StoredOp, enum_case
from tensorferry_importers.tflite.flatbuffer import Table, damaged, entry
from tensorferry_importers.tflite.options import op_kind
from tensorferry_importers.tflite.subgraph import SubgraphReader, custom_content, custom_op

_END_OF_ZIP, _LONGEST_END = b"PK\x05\x06", 22 + (1 << 16)
_UNIONS = {"array_segments": "SparseIndexVector", "array_indices": "SparseIndexVector"}


def read_metadata(model: Table, buffers: Sequence[memoryview], first: SubgraphReader) -> Metadata:
    entries = [
        (each["name"], entry(buffers, each["buffer"], "buffer", f"the metadata {each['name']!r}"))
        for each in model["metadata"]
    ]
    inputs, outputs = (tuple(first.names[index] for index in first.subgraph[role]) for role in ("inputs", "outputs"))
    return Metadata(entries, list(_packed_files(model)) if entries else (), inputs, outputs)


def _packed_files(model: Table) -> Iterator[tuple[str, bytes]]:
    """Labels and vocabularies are a zip archive at the end of the file."""
    data = model.file.data
    if _END_OF_ZIP not in bytes(data[-_LONGEST_END:]):
        return
    import io
    import zipfile
    import zlib

    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # those four bytes were weights
        return
    for member in archive.infolist():
        model.file.spend(member.file_size)
        try:
            yield member.filename, archive.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
            raise damaged(f"the file {member.filename!r} that is packed into it cannot be read") from None


def read_stored_forms(model: Table, readers: Sequence[SubgraphReader]) -> StoredForms:
    ops: dict[Origin, StoredOp] = {}
    constants: dict[str, StoredConstant] = {}
    shapes: dict[str, tuple[int, ...]] = {}
    codes = [(op_kind(code), code["version"], code["custom_code"]) for code in model["operator_codes"]]
    for reader in readers:
        for operator in reader.subgraph["operators"]:
            (kind, is_custom), version, code = codes[operator["opcode_index"]]
            stored = StoredOp(version)
            if is_custom:
                stored = StoredOp(version, code, custom_content(operator), attribute_key(custom_op(kind, operator)[1]))
            ops[reader.origin(kind, operator["outputs"])] = stored
        for index, (tensor, name) in enumerate(zip(reader.tensors, reader.names)):
            if -1 in tensor["shape_signature"] and -1 not in tensor["shape"]:
                shapes[name] = tensor["shape"]
            if index in reader.packed_constants:
                constants[name] = _stored_constant(reader, index)
    return StoredForms(ops, constants, shapes)


def _stored_constant(reader: SubgraphReader, index: int) -> StoredConstant:
    tensor = reader.tensors[index]
    sparsity, parameters = tensor["sparsity"], tensor["quantization"]
    stored = StoredConstant(
        reader.types[index], reader.contents[index] or memoryview(b""), sparsity and _plain(sparsity)
    )
    if parameters and parameters["details_type"]:
        blocks = _plain(parameters.variant("details", "BlockwiseQuantization"))
        return stored._replace(blocks=blocks, scales=reader.array(blocks["scales"]))
    return stored


def _plain(table: Table) -> Mapping[str, Any]:
    """A table as a dict, with a pair of its kind and its dict for each union."""
    fields: dict[str, Any] = {}
    for name, (_, form, _, _) in table.fields.items():
        if form == "union":
            kind = enum_case(_UNIONS[name], table[f"{name}_type"])
            if kind in ("Int32Vector", "Uint16Vector", "Uint8Vector") and (variant := table.variant(name, kind)):
                fields[name] = kind, _plain(variant)
        else:
            fields[name] = list(map(_plain, table[name])) if form == "tables" else table[name]
    return fields
