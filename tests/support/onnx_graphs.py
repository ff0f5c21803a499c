"""Models written in core ops, taken to ONNX and held against the core's own NumPy evaluation."""

import io
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tensorferry.ir import Symbol
from tensorferry.ir.types import type_of
from tensorferry.ir.verifier import verify_module
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.blockers import find_blockers, refuse
from tensorferry_exporters.onnx.legalize import legalize_onnx
from tensorferry_exporters.onnx.writer import write_onnx
from tests.support.cases import assert_close
from tests.support.core_graphs import core_module
from tests.support.core_runtime import CoreProgram
from tests.support.targets import run_onnx


def legalized(module, **options):
    module = module.clone()
    legalize_onnx(module, **options)
    dead_code(module)
    refuse("the model cannot be written as ONNX", find_blockers(module))
    verify_module(module)
    return module


def optimized(module):
    """The graph that ONNX Runtime makes of a legalized module, short of the layouts that depend on the processor."""
    with tempfile.TemporaryDirectory() as folder, io.BytesIO() as file:
        write_onnx(module, file, None)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/optimized.onnx", 3
        onnxruntime.InferenceSession(file.getvalue(), options)
        return onnx.load(options.optimized_model_filepath).graph


def as_fed(array):
    """ONNX Runtime takes strings as text."""
    return np.vectorize(bytes.decode, "O")(array) if array.dtype == object else array


def node_kinds(module):
    return [op.kind for op in module.walk() if op.dialect == "onnx" and op.kind not in ("Constant", "NoValue", "Yield")]


def assert_onnx_agrees(function, *arrays, open=(), variables=None, calls=1, rtol=1e-5, atol=1e-6, **options):
    """`open` are axes of the first input whose sizes the model does not state. Returns the kinds of its nodes."""
    types = [type_of(array) for array in arrays]
    types[0] = types[0].with_shape(tuple(Symbol() if axis in open else n for axis, n in enumerate(arrays[0].shape)))
    source = core_module(function, *types, variables=variables)
    program, module = CoreProgram(source), legalized(source, **options)
    with tempfile.TemporaryDirectory() as folder:
        results = run_onnx(module, Path(folder), [list(map(as_fed, arrays))] * calls)
    for actual in results:
        for position, (got, wanted) in enumerate(zip(actual, program.run(arrays), strict=True)):
            try:
                assert_close(got, wanted, rtol=rtol, atol=atol)
            except AssertionError as error:
                error.add_note(f"in output {position}, from {source.main.body.results[position]}")
                raise
    return node_kinds(module)
