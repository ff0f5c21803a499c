"""What a plugin imports, beside `tensorferry.ops` to build with and `tensorferry.ir` for the types."""

from tensorferry.errors import Unsupported
from tensorferry.lowering.table import lowers
from tensorferry.rewrite import builders, constraints
from tensorferry.rewrite.passes import graph_pass
from tensorferry.rewrite.patterns import Capture, Match, pattern
from tensorferry.rewrite.translator import result_type, source_op

__all__ = [
    "Capture", "Match", "Unsupported", "builders", "constraints", "graph_pass", "lowers", "pattern", "result_type",
    "source_op",
]  # fmt: skip
