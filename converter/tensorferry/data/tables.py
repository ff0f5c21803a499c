"""Samples from a CSV file, one to a row."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from tensorferry.data.fitting import Part, Sample, position_of, simplified, typed
from tensorferry.errors import BadInput
from tensorferry.ir import Array
from tensorferry.ir.types import string
from tensorferry.runtimes.program import TensorSpec
from tensorferry.text import counted

_NO_INPUTS = ("", "class", "id", "index", "label", "labels", "target", "unnamed_0", "y")  # titles of other columns


def table_part(path: str, inputs: Sequence[TensorSpec]) -> Part:
    if not (first := next((row for _, row in _rows(path)), None)):
        raise BadInput(f"{path} is empty")
    named = [position_of(each.name, first) for each in inputs]
    has_text = any(each.element is string for each in inputs)
    has_titles = None not in named or not (has_text or any(map(_is_value, first)))
    has_titles = has_titles or first == ["", *map(str, range(len(first) - 1))]  # as pandas numbers its columns
    if None not in named and all(_width(each) in (1, None) for each in inputs):
        columns = [[at] for at in named if at is not None]
    else:
        columns = _in_order(path, inputs, first, has_titles)

    def read() -> Iterator[Sample]:
        for line, row in islice(_rows(path), has_titles, None):
            where = f"line {line} of {path}"
            if len(row) != len(first):
                raise BadInput(f"{where} has {counted(len(row), 'column')}, but the first has {len(first)}")
            yield [_array(input, [row[at] for at in own], where) for input, own in zip(inputs, columns)]

    return Part(max(sum(1 for _ in _rows(path)) - has_titles, 0), read)


def _rows(path: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line number."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            start = file.read(1 << 12).lstrip().partition("\n")[0]
            file.seek(0)
            reader = csv.reader(file, delimiter=next((each for each in "\t;" if each in start), ","))
            yield from ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise BadInput(f"{path} is not a CSV file in UTF-8: {error}") from None


def _is_value(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return cell.strip().lower() in ("true", "false")
    return True


def _width(input: TensorSpec) -> int | None:
    """How many columns an input takes with a batch of 1, or None if another of its sizes is open."""
    if input.shape is None or None in input.shape[1:] or input.shape == (None,):
        return None
    return math.prod(1 if size is None else size for size in input.shape)


def _in_order(path: str, inputs: Sequence[TensorSpec], first: list[str], has_titles: bool) -> list[list[int]]:
    widths = [_width(each) for each in inputs]
    needed, free = sum(width or 1 for width in widths), list(range(len(first)))
    if has_titles and (len(free) > needed or None in widths):
        free = [at for at in free if simplified(first[at]) not in _NO_INPUTS]
    if widths == [None] and free:
        return [free]
    if len(free) != needed:
        reason = f"{path} has {counted(len(first), 'column')}, but the model takes {counted(needed, 'value')}"
        raise BadInput(reason, "put one sample in each row, under at most one row of titles; title any labels 'label'")
    remaining = iter(free)
    return [list(islice(remaining, width or 1)) for width in widths]


def _array(input: TensorSpec, cells: list[str], where: str) -> Array:
    values = np.array(cells if input.element is string else [_number(cell, input, where) for cell in cells])
    shape = (1, None) if input.shape is None else input.shape
    sizes = [1 if size is None else size for size in shape]
    if None in shape:  # the last open size takes up the rest
        sizes[max(at for at, size in enumerate(shape) if size is None)] = len(cells) // max(math.prod(sizes), 1)
    if math.prod(sizes) != len(cells):
        raise BadInput(f"the {len(cells)} values in {where} do not fill input {input.name!r}, a {input.type!r}")
    return typed(input, values.reshape(sizes))


def _number(cell: str, input: TensorSpec, where: str) -> float:
    if input.element.kind == "bool" and cell.strip().lower() in ("true", "false"):
        return cell.strip().lower() == "true"
    try:
        is_whole = input.element.is_integer and not input.quantization and cell.strip().lstrip("-").isdecimal()
        return int(cell) if is_whole else float(cell)
    except ValueError:
        hint = "write numbers like 1234.5" if cell.strip() else "fill it in, or leave the row out"
        raise BadInput(f"{where} has {repr(cell) if cell.strip() else 'an empty cell'} for a number", hint) from None
