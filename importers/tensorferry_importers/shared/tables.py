"""Hash tables that are filled once, from constants or from one of the model's assets."""

from __future__ import annotations

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tensorferry import ops as core
from tensorferry.errors import Invalid, NotKnown, Unsupported
from tensorferry.ir import Array, Element, Value
from tensorferry.ir.types import i64
from tensorferry.lowering.state import Table
from tensorferry.lowering.table import lowers
from tensorferry.lowering.walk import Lowering, lowering
from tensorferry.ops.lookup import position_in
from tensorferry.rewrite.translator import source_op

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


@lowers("tf.InitializeTableFromTextFile", "tf.InitializeTableFromTextFileV2", limits="the file is an asset")
def fill_table_from_file(
    table: Table, path: Value, *, key_index: int, value_index: int, vocab_size: int, delimiter: str, offset: int
) -> None:
    from tensorferry.graph.assets import read_asset, table_column  # which needs protobuf

    text = read_asset(lowering().module, core.constant(path, "its file name"))
    column = partial(table_column, text, vocab_size=vocab_size, delimiter=delimiter, offset=offset)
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
