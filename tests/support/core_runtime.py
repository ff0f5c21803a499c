"""Run a module of core ops with their own NumPy evaluations."""

import numpy as np

from tensorferry.ir import Block, Builder, Value
from tensorferry.ops import const
from tensorferry.ops.definition import CORE_OPS


class CoreProgram:
    def __init__(self, module):
        self.module = module
        self.state = {name: variable.initial for name, variable in module.variables.items()}

    def run(self, arrays):
        return self.block(self.module.main.body, arrays, {})

    def block(self, block, arguments, values):
        values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops()[:-1]:
            results = self.op(op, [values[operand] for operand in op.operands], values)
            for result, array in zip(op.results, results, strict=True):
                assert_has_type(array, result.type, op)
                values[result] = array
        return [values[result] for result in block.results]

    def op(self, op, arrays, values):
        match op.name:
            case "core.const":
                return [op.attrs["value"]]
            case "core.if":
                return self.block(op.regions[0 if arrays[0] else 1], [], values)
            case "core.while":
                while self.block(op.regions[0], arrays, values)[0]:
                    arrays = self.block(op.regions[1], arrays, values)
                return arrays
            case "core.read_state":
                return [self.state[op.attrs["name"]]]
            case "core.write_state":
                self.state[op.attrs["name"]] = arrays[0]
                return []
        declared = CORE_OPS[op.name]
        if declared.evaluate:
            with np.errstate(all="ignore"):
                results = declared.evaluate(*arrays, **op.attrs)
                results = results if len(op.results) > 1 else [results]
                return [np.asarray(array, result.element.dtype) for array, result in zip(results, op.results)]
        scratch = Block()
        with Builder(scratch):
            operands = [const(array, operand.element) for array, operand in zip(arrays, op.operands)]
            results = (declared.decompose or declared)(*operands, **op.attrs)
        for made in scratch.ops():  # whatever did not fold
            assert made.name != op.name, f"{op.name} has no evaluation"
            values.update(zip(made.results, self.op(made, [values[each] for each in made.operands], values)))
        return [values[result] for result in ([results] if isinstance(results, Value) else results)]


def assert_has_type(array, type, op):
    """A type rule must never be in conflict with a real run."""
    assert array.dtype == type.element.dtype, op
    if type.shape is not None:
        assert len(type.shape) == array.ndim, op
        assert all(size == real for size, real in zip(type.shape, array.shape) if isinstance(size, int)), op
