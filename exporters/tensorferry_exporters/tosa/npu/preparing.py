"""The rewrites of core ops for an NPU."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.passes.dead_code import dead_code
from tensorferry.passes.unroll import unroll_loops
from tensorferry_exporters.tosa.npu.phases import split_into_phases
from tensorferry_exporters.tosa.npu.tables import merge_into_tables


def prepare_for_npu(module: Module) -> None:
    unroll_loops(module)
    merge_into_tables(module)
    split_into_phases(module)
    dead_code(module)
