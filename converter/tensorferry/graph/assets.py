"""The files in a SavedModel's `assets`, which its graph names by their paths."""

from __future__ import annotations

import os

import numpy as np

from tensorferry.errors import Invalid, Unsupported
from tensorferry.graph.nodes import node_name, placement, rename
from tensorferry.ir import Array, Builder, Element, Module, Op
from tensorferry.ir.types import i32, string
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.builders import tf_constant, tf_op
from tensorferry.schemas.tf_ops import attribute_defaults
from tensorferry.schemas.tf_records import SavedModelExtras

_WHOLE_LINE, _LINE_NUMBER = -2, -1
_FILL_FROM_FILE = ("tf.InitializeTableFromTextFile", "tf.InitializeTableFromTextFileV2")


def read_asset(module: Module, path: Array) -> bytes:
    """A model must not make us copy just any file into the output."""
    folder, name = module.attached(SavedModelExtras).folder, os.fsdecode(path.item())
    if folder is None or not os.path.realpath(name).startswith(os.path.join(os.path.realpath(folder), "")):
        raise Unsupported("it reads a file that is not one of the model's assets")
    if not os.path.isfile(name):
        raise Invalid(f"its asset {os.path.basename(name)!r} is missing")
    with open(name, "rb") as file:
        return file.read()


def table_column(text: bytes, index: int, element: Element, *, vocab_size: int, delimiter: str, offset: int) -> Array:
    """The keys or the values that InitializeTableFromTextFile finds in a file."""
    lines = text.removesuffix(b"\n").replace(b"\r", b"").split(b"\n") if text else []
    lines = lines[:vocab_size] if vocab_size > 0 else lines
    if index == _LINE_NUMBER:
        return np.arange(offset, offset + len(lines)).astype(element.dtype)
    separator = delimiter.encode(errors="surrogateescape")
    try:
        texts = lines if index == _WHOLE_LINE else [line.split(separator)[index] for line in lines]
        if element is string:
            return np.array(texts, object)
        numbers = np.array([float(text) if element.is_float else int(text) for text in texts], element.dtype)
        return numbers + offset if element is i32 else numbers  # TensorFlow adds the offset to no other type
    except (IndexError, ValueError, OverflowError):
        raise Invalid(f"a line of its asset does not hold the {element} value that the table needs") from None


def _asset_constants(module: Module) -> dict[Op, str]:
    """The constants that hold an asset's path, each with the file's name within `assets`."""
    saved = module.attached(SavedModelExtras)
    if not saved.folder or not saved.assets:
        return {}
    names = {os.fsencode(os.path.join(saved.folder, "assets", name)): name for name in saved.assets.values()}
    texts = (op for op in module.walk("tf.Const") if op.result.element is string and not op.attrs["value"].ndim)
    return {op: names[path] for op in texts if (path := op.attrs["value"].item()) in names}


def name_assets_by_file(module: Module) -> dict[Op, str]:
    """Leave only the file's name in each of those constants, as TensorFlow does. A loader feeds it with the path."""
    constants = _asset_constants(module)
    for op, name in constants.items():
        op.attrs["value"] = np.array(os.fsencode(name), object)
    return constants


def embed_assets(module: Module) -> None:
    """Put what a SavedModel reads from its assets in the graph, so that a GraphDef holds no path and stands alone.

    A table that is filled from a file is then filled from constants.
    """
    for path in _asset_constants(module):
        for reader in list(path.result.users):
            assert reader.block is not None
            with Builder(reader.block, reader, reader.origin):
                try:
                    new = _without_file(module, reader, path.attrs["value"])
                except (Invalid, Unsupported) as error:
                    new = mark_blocked(error, (), [result.type for result in reader.results])
            new.attrs |= placement(reader)
            new.set_awaits(reader.awaits)
            reader.replace_with(new)
            reader.erase()
        path.redirect_waiters()
        path.erase()


def _without_file(module: Module, reader: Op, path: Array) -> Op:
    if reader.name == "tf.ReadFile":
        return tf_op("Const", dtype=string, value=np.array(read_asset(module, path), object))
    table = reader.operands[0].op
    if reader.name not in _FILL_FROM_FILE or table is None or "key_dtype" not in table.attrs:
        hint = "write it with --to savedmodel, which keeps the assets"
        raise Unsupported("it needs the path of an asset, and a GraphDef has no files beside it", hint)
    text, attrs = read_asset(module, path), {**attribute_defaults(reader.kind), **reader.attrs}
    layout = {name: attrs[name] for name in ("vocab_size", "delimiter", "offset")}
    columns = []
    for role in ("key", "value"):
        column = tf_constant(table_column(text, attrs[f"{role}_index"], table.attrs[f"{role}_dtype"], **layout))
        assert column.op is not None
        rename(column.op, f"{node_name(reader)}/{role}s")
        columns.append(column)
    return tf_op("InitializeTableV2" if reader.kind.endswith("V2") else "InitializeTable", table.result, *columns)
