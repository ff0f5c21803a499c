"""Hash tables that are filled once, from constants or from one of the model's assets."""

from __future__ import annotations

import os
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, NotKnown, Unsupported
from tensorferry.ir import Array, Element, Value
from tensorferry.ir.types import i64, string
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import Lowering, lowering
from tensorferry.ops.lookup import position_in
from tensorferry.rewrite.translator import source_op
from tensorferry.schemas.tf_records import SavedModelExtras

_WHOLE_LINE, _LINE_NUMBER = -2, -1


class Table(NamedTuple):
    """What stands for a table's handle."""

    name: str | int
    key: Element
    value: Element


_contents: WeakKeyDictionary[Lowering, dict[Table, tuple[Array, Array]]] = WeakKeyDictionary()


def _fill(table: Table, keys: Array, values: Array) -> None:
    if keys.size != values.size:
        raise Invalid(f"it has {keys.size} keys and {values.size} values")
    keys, firsts = np.unique(keys, return_index=True)
    _contents.setdefault(lowering(), {}).setdefault(table, (keys, values.reshape(-1)[firsts]))


def _read(table: Table | Value) -> tuple[Array, Array]:
    if isinstance(table, Value):
        raise NotKnown("it reads a table that is not static")
    if (contents := _contents.get(lowering(), {}).get(table)) is None:
        raise Unsupported("its table is not filled from constants, or from a file in the model's assets")
    return contents


@lowers("tf.HashTable", "tf.HashTableV2", "tf.AnonymousHashTable")
def hash_table(*, key_dtype: Element, value_dtype: Element, **naming: Any) -> Table:
    origin = source_op().origin
    return Table(naming.get("shared_name") or (origin.name if origin else ""), key_dtype, value_dtype)


@lowers("tfl.HASHTABLE")
def lite_hash_table(*, table_id: int, key_dtype: Element, value_dtype: Element) -> Table:
    return Table(table_id, key_dtype, value_dtype)


@lowers(
    "tf.InitializeTable",
    "tf.InitializeTableV2",
    "tf.LookupTableImport",
    "tf.LookupTableImportV2",
    "tfl.HASHTABLE_IMPORT",
    limits="keys and values are constants",
)
def fill_table(table: Table, keys: Value, values: Value) -> None:
    _fill(table, core.constant(keys, "its keys"), core.constant(values, "its values"))


def _asset_lines(path: str) -> list[bytes]:
    """A model must not make us copy just any file into the output."""
    folder = lowering().module.attached(SavedModelExtras).folder
    if folder is None or not os.path.realpath(path).startswith(os.path.join(os.path.realpath(folder), "")):
        raise Unsupported("it reads a file that is not one of the model's assets")
    if not os.path.isfile(path):
        raise Invalid(f"its asset {os.path.basename(path)!r} is missing")
    with open(path, "rb") as file:
        return [line.rstrip(b"\n").replace(b"\r", b"") for line in file]


@lowers("tf.InitializeTableFromTextFile", "tf.InitializeTableFromTextFileV2", limits="the file is an asset")
def fill_table_from_file(
    table: Table, path: Value, *, key_index: int, value_index: int, vocab_size: int, delimiter: str, offset: int
) -> None:
    lines = _asset_lines(os.fsdecode(core.constant(path, "its file name").item()))
    lines = lines[:vocab_size] if vocab_size > 0 else lines

    def column(index: int, element: Element) -> Array:
        if index == _LINE_NUMBER:
            return np.arange(offset, offset + len(lines)).astype(element.dtype)
        texts = lines if index == _WHOLE_LINE else [line.split(delimiter.encode())[index] for line in lines]
        if element is string:
            return np.array(texts, object)
        return np.array([float(text) if element.is_float else int(text) for text in texts], element.dtype)

    _fill(table, column(key_index, table.key), column(value_index, table.value))


@lowers("tf.LookupTableFind", "tf.LookupTableFindV2", "tfl.HASHTABLE_FIND", limits="the table is static")
def find(table: Table, x: Value, default: Value) -> Value:
    keys, values = _read(table)
    default = core.reshape(default, ())
    if not len(keys):
        return core.broadcast_to(default, core.shape_of(x))
    choices = core.concat(core.reshape(default, [1]), core.const(values, table.value), axis=0)
    return core.gather(choices, core.add(position_in(x, core.const(keys, table.key)), 1), axis=0)


@lowers("tf.LookupTableSize", "tf.LookupTableSizeV2")
def table_size(table: Table) -> Value:
    return core.const(len(_read(table)[0]), i64)


@lowers("tfl.HASHTABLE_SIZE")
def lite_table_size(table: Table) -> Value:
    return core.const([len(_read(table)[0])], i64)
