"""A cast that the model itself asks for. Unlike our own casts of sizes, it may drop high bits."""

from __future__ import annotations

import numpy as np

from tensorferry import ops as core
from tensorferry.ir import Element, Symbol, Value
from tensorferry.ops.definition import offer_sizes
from tensorferry.ops.operands import ENTRY, is_read_from_data


def wrapping_cast(x: Value, to: Element) -> Value:
    """The size of an axis fits in 32 bits. An entry that comes from data may not, so it counts as a new number."""
    result = core.cast(x, to=to)
    if to.bits < x.element.bits and result.partial is not None and result.defined_by(core.cast.name):
        entries = [Symbol(operator=ENTRY) if is_read_from_data(each) else each for each in result.partial.flat]
        result.partial = np.array(entries, object).reshape(result.partial.shape)
        offer_sizes([result])
    return result
