"""Models written in core ops, taken to TOSA and held against the core's own NumPy evaluation."""

import tempfile
from pathlib import Path

import numpy as np

from tensorferry.ir import Block, Builder, Function, Module, Origin, TensorType, Value, build
from tensorferry.ir.types import type_of
from tensorferry.ir.verifier import verify_module
from tensorferry.ops.definition import offer_sizes
from tensorferry.passes.dead_code import dead_code
from tensorferry.rewrite.blockers import find_blockers, refuse
from tensorferry.runtimes.tosa import TosaProgram
from tensorferry.runtimes.tosa.reader import read_tosa
from tensorferry_exporters.tosa.binary import write_binary
from tensorferry_exporters.tosa.legalize import legalize_tosa
from tensorferry_exporters.tosa.text import write_tosa
from tests.support.cases import assert_close
from tests.support.core_runtime import CoreProgram
from tests.support.tosa_tools import run_reference_calls, validate


def core_module(function, *inputs, variables=None):
    """The module that `function` builds from its inputs, which are arrays or types. It returns a value or several."""
    body = Block(each if isinstance(each, TensorType) else type_of(each) for each in inputs)
    with Builder(body, origin=Origin("Node", "node")):
        offer_sizes(body.arguments)
        results = function(*body.arguments)
        build("func.return", [results] if isinstance(results, Value) else list(results))
    module = Module([Function("main", body)])
    module.variables = variables or {}
    return module


def legalized(module):
    module = module.clone()
    legalize_tosa(module)
    dead_code(module)
    refuse("the model cannot be written as TOSA", find_blockers(module))
    verify_module(module)
    return module


def op_kinds(module):
    """The TOSA ops that compute something."""
    return [op.kind for op in module.walk() if op.dialect == "tosa" and not op.kind.startswith("const")]


def assert_tosa_agrees(function, *arrays, variables=None, calls=1, rtol=1e-5, atol=1e-6):
    """The text is valid, and on the flatbuffer Arm's reference model gives what the core ops do. Returns the module."""
    source = core_module(function, *arrays, variables=variables)
    program, module = CoreProgram(source), legalized(source)
    expected = [program.run(arrays) for _ in range(calls)]
    stored = [array.astype(argument.element.dtype) for array, argument in zip(arrays, module.main.body.arguments)]
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, "model.mlir"), "wb") as file:
            write_tosa(module, file)
        validate(path)
        with open(path := path.with_suffix(".tosa"), "wb") as file:
            write_binary(module, file)
        built_in = TosaProgram(read_tosa(memoryview(path.read_bytes())))
        runs = list(zip(run_reference_calls(path, [stored] * calls), expected, strict=True))
    runs += [(built_in.run(stored), wanted) for wanted in expected]  # it notices more of what is unpredictable
    for actual, wanted in runs:
        for position, (got, want) in enumerate(zip(actual, wanted, strict=True)):
            try:
                assert_close(got, want, rtol=rtol, atol=atol, narrowed=True)
            except AssertionError as error:
                error.add_note(f"in output {position}")
                raise
    return module


def corners(dtype):
    """The values of a type at which arithmetic tends to go wrong."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind not in "iu":
        return np.array([0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 2.5, -2.5, 3, -3, 7.25, np.inf, -np.inf, np.nan], dtype)
    limits = np.iinfo(dtype)
    ends = (limits.min, limits.min + 1, limits.max // 2, limits.max // 2 + 1, limits.max - 1, limits.max)
    return np.array(
        sorted({*ends, *(value for value in (-7, -3, -1, 0, 1, 2, 3, 7, 100) if value >= limits.min)}), dtype
    )


def sample(*shape, dtype="float32", seed=0):
    """Seeded values. Integers cover their type, or 20 bits of a signed one that is wider."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.kind not in "iu":
        values = rng.uniform(-2, 2, shape)
        return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)
    wide = dtype.kind == "i" and dtype.itemsize > 2
    low, high = (-(1 << 19), 1 << 19) if wide else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)
