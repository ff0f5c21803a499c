"""Tables of cases for several ops at once: {op: {what could go wrong: row}}."""

import pytest


def each_op(tables):
    rows = [pytest.param(op, row, id=f"{op}: {name}") for op, table in tables.items() for name, row in table.items()]
    return pytest.mark.parametrize(("op", "row"), rows)
