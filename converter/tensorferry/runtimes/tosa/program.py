"""Runs the ops of a module in order, with its control flow and its variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorferry.errors import CannotRun
from tensorferry.ir import Array, Block, Module, Op, TensorType, Value
from tensorferry.ir.types import bf16, f16
from tensorferry.limits import MAX_TENSOR_BYTES
from tensorferry.runtimes.tosa import conversion, elementwise, layout, windows  # noqa: F401  They fill the table.
from tensorferry.runtimes.tosa.table import KERNELS, Forbidden, require
from tensorferry.schemas.tosa import type_problem

Arrays = Sequence[Array]


class _Step(NamedTuple):
    op: Op
    compute: Callable[..., Any] | None  # None for an op of another dialect
    attributes: dict[str, Any]
    last_read: list[Value]


class TosaProgram:
    """A TOSA module that can be called. Its variables keep their values from one call to the next.

    Other converters write types that TOSA 1.0 does not have. Unless `strict`, those run as NumPy would run them.
    """

    def __init__(self, module: Module, *, strict: bool = True) -> None:
        self.problems = list(dict.fromkeys(filter(None, (type_problem(op) for op in module.walk() if _is_tosa(op)))))
        if strict and self.problems:
            raise Forbidden(self.problems[0])
        self._module = module
        self._constants: dict[Value, Array] = {}
        self._steps: dict[Block, list[_Step]] = {}
        self._values: dict[Value, Array] = {}
        self._given: Mapping[Value, Array] = {}
        self._watched: dict[Value, Any] = {}
        self._plan(module.main.body)
        self.reset()

    def reset(self) -> None:
        """Give the variables their first values again."""
        self._state = {name: variable.initial for name, variable in self._module.variables.items()}

    def run(
        self, arrays: Arrays, *, watch: Sequence[Value] = (), given: Mapping[Value, Array] | None = None
    ) -> list[Array]:
        """The outputs, and after them the values in `watch`, as their own ops compute them.

        The readers of a value in `given` get that array instead. An op of another dialect is not run: a result of it
        that is not given is missing, which matters only if an output depends on it.
        """
        body = self._module.main.body
        if len(arrays) != len(body.arguments):
            raise CannotRun(f"the model has {len(body.arguments)} inputs, but is given {len(arrays)}")
        arrays = [np.asarray(array) for array in arrays]
        for array, argument in zip(arrays, body.arguments):
            if array.dtype != argument.element.dtype or not _has_shape(array, argument.type):
                raise CannotRun(f"an input of type {argument.type!r} is given {array.dtype}{list(array.shape)}")
        self._values, self._given = dict(self._constants), given or {}
        self._watched = {value: self._constants.get(value) for value in watch}
        with np.errstate(all="ignore"):
            outputs = self._run_block(body, arrays)
        results = outputs + [self._watched[value] for value in watch]
        self._values, self._given, self._watched = {}, {}, {}
        return _present(results)

    def _plan(self, block: Block) -> None:
        steps = self._steps[block] = []
        last_reader: dict[Value, _Step] = {}
        for op in block.ops()[:-1]:
            if _is_tosa(op) and op.results and (constant := op.result.constant) is not None:
                self._constants[op.result] = constant
                continue
            steps.append(step := _Step(op, *self._bound(op), []))
            captured = [value for region in op.regions for value in region.captures()]
            last_reader.update(dict.fromkeys((*op.operands, *captured, *op.results), step))
            for region in op.regions if step.compute else ():
                self._plan(region)
        returned = set(block.results)
        for value, step in last_reader.items():
            if value.op and value.op.block is block and value not in returned and value not in self._constants:
                step.last_read.append(value)

    def _bound(self, op: Op) -> tuple[Callable[..., Any] | None, dict[str, Any]]:
        """The function that computes an op, and the keywords that it names."""
        own: dict[str, Callable[..., Any]] = {
            "tosa.cond_if": self._cond_if,
            "tosa.while_loop": self._while_loop,
            "tosa.variable_read": self._variable_read,
            "tosa.variable_write": self._variable_write,
        }
        compute = own.get(op.name) or KERNELS.get(op.name)
        if compute is None:
            return None, {}
        for value in op.results:
            if value.type.is_static and math.prod(value.static_shape) * value.element.bits > 8 * MAX_TENSOR_BYTES:
                raise CannotRun(f"{_described(op)} makes a {value.type!r}, which is too large to run")
        code, offered = compute.__code__, op.attrs | {"regions": op.regions, "out": op.results and op.result.type}
        names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        return compute, {name: offered[name] for name in names if name in offered}

    def _run_block(self, block: Block, arguments: Arrays) -> list[Array]:
        values = self._values
        require(len(arguments) == len(block.arguments), "a region is given the wrong number of values")
        self._store(block.arguments, arguments)
        for op, compute, attributes, last_read in self._steps[block]:
            missing: Any = self._missing_input(op) if compute else op
            if compute and not missing:
                self._store(op.results, self._computed(op, compute, attributes))
            elif op.name == "tosa.variable_write":
                self._state[op.attrs["name"]] = missing
            else:
                self._store(op.results, [self._given.get(value, missing) for value in op.results])
            for value in last_read:
                values.pop(value, None)
        return _present([values[value] for value in block.results])

    def _missing_input(self, op: Op) -> Op | None:
        if op.name == "tosa.variable_read":
            return _first_missing([self._state.get(op.attrs.get("name", ""))])
        return _first_missing(map(self._values.get, op.operands))

    def _store(self, values: Sequence[Value], arrays: Arrays) -> None:
        for value, array in zip(values, arrays):
            if value in self._watched:
                self._watched[value] = array
            self._values[value] = self._given.get(value, array)

    def _computed(self, op: Op, compute: Callable[..., Any], attributes: dict[str, Any]) -> list[Array]:
        try:
            operands = [self._values[value] for value in op.operands]
            if not op.regions:
                operands = [
                    array.astype(np.float32) if value.element in (f16, bf16) else array
                    for value, array in zip(op.operands, operands)
                ]
            computed = compute(*operands, **attributes)
            arrays = computed if isinstance(computed, tuple | list) else [computed]
            results = [
                np.asarray(x).astype(y.element.dtype, copy=False) for x, y in zip(arrays, op.results, strict=True)
            ]
            for array, value in zip(results, op.results):
                if not _has_shape(array, value.type):
                    raise Forbidden(f"its result has the shape {list(array.shape)}, but is declared as {value.type!r}")
        except Forbidden as error:
            raise Forbidden(f"{_described(op)}: {error.reason}") from None
        except (ValueError, TypeError, LookupError) as error:
            raise Forbidden(f"{_described(op)}: its operands and attributes do not fit together ({error})") from error
        return results

    def _cond_if(self, condition: Array, *operands: Array, regions: Sequence[Block]) -> list[Array]:
        branch = regions[0 if condition.item() else 1]
        return self._run_block(branch, operands if branch.arguments else ())

    def _while_loop(self, *operands: Array, regions: Sequence[Block]) -> list[Array]:
        carried = list(operands)
        while self._run_block(regions[0], carried)[0].item():
            carried = self._run_block(regions[1], carried)
        return carried

    def _variable_read(self, *, name: str) -> Array:
        array = self._state[name]
        if array is None:
            raise Forbidden(f"variable {name!r} is read before it has a value, which is unpredictable")
        return array

    def _variable_write(self, x: Array, *, name: str) -> list[Array]:
        type = self._module.variables[name].type
        require(_has_shape(x, type), f"variable {name!r} is a {type!r}, but is given the shape {list(x.shape)}")
        self._state[name] = x.astype(type.element.dtype, copy=False)
        return []


def _first_missing(arrays: Iterable[object]) -> Op | None:
    """The first op among the arrays. An op that could not be run is stored in place of its results."""
    return next((each for each in arrays if isinstance(each, Op)), None)


def _present(arrays: list[Array]) -> list[Array]:
    if op := _first_missing(arrays):
        raise CannotRun(f"{_described(op)} is not a TOSA op that can be run")
    return arrays


def _is_tosa(op: Op) -> bool:
    return op.name.startswith("tosa.")


def _has_shape(array: Array, type: TensorType) -> bool:
    return array.shape == type.shape or not type.is_static


def _described(op: Op) -> str:
    """The op's name for a message. Most ops have no location, so that of the nearest op after it is used."""
    user: Op | None = op
    while user and not user.origin:
        user = next((each for value in user.results for each in value.users), None)
    return f"{op.name} for {user.origin.name!r}" if user and user.origin else op.name
