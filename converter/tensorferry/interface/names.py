"""What the names in flags mean: a signature's key, or a tensor, where "x" and "x:0" are the same."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from tensorferry.errors import BadInput, no_such
from tensorferry.interface.records import Signatures
from tensorferry.ir import Module, Value
from tensorferry.schemas.tflite import ALIAS

T = TypeVar("T")


class Endpoint(NamedTuple):
    """An input or an output, under the user's name for it."""

    name: str
    value: Value

    @staticmethod
    def of(value: Value) -> Endpoint:
        return Endpoint(value.source.name if value.source else "", value)


class Endpoints:
    """`inputs` and `outputs` are those that the model declares."""

    def __init__(self, module: Module) -> None:
        self.main = main = module.main
        self.inputs = [Endpoint(*named) for named in main.inputs]
        self.outputs = [Endpoint(*named) for named in main.outputs]
        self._result_attrs = dict(zip(main.body.results, main.result_attrs))
        _, signature, self._undecided, _ = module.attached(Signatures)
        if signature is not None:
            self.inputs, self.outputs = (
                [Endpoint(key, self._in_signature(name)) for key, name in side.items()]
                for side in (signature.inputs, signature.outputs)
            )
            # An input need not be a Placeholder, and then the signature may be all that knows its shape.
            for (_, value), name in zip(self.inputs, signature.inputs.values()):
                if value.type.shape is None and (shape := signature.types[name].shape):
                    value.type = value.type.with_shape(shape)

    @cached_property
    def tensors(self) -> dict[str, Value]:
        body = self.main.body
        values = [*body.arguments, *(result for op in body.ops() for result in op.results)]
        return {value.source.name: value for value in values if value.source}

    def inputs_named(self, flags: Mapping[str, T]) -> dict[Endpoint, T]:
        found = {
            self._find("input or tensor", name, self.inputs, self.main.argument_attrs): flag
            for name, flag in flags.items()
        }
        if len(found) < len(flags):
            raise BadInput(f"two of {', '.join(map(repr, flags))} are the same tensor", "name it once")
        return found

    def output(self, name: str) -> Endpoint:
        return self._find("output or tensor", name, self.outputs, self.main.result_attrs)

    def attrs_of_result(self, value: Value) -> dict[str, Any]:
        return self._result_attrs.get(value, {})

    def _find(self, role: str, name: str, declared: list[Endpoint], attrs: list[dict[str, Any]]) -> Endpoint:
        names = {own[ALIAS]: port for port, own in zip(declared, attrs) if ALIAS in own}
        names |= {port.name: port for port in declared}
        for spelling in (name, name.removesuffix(":0"), f"{name}:0"):
            if spelling in names:
                return names[spelling]
            if (value := self.tensors.get(spelling)) is not None:
                return next((port for port in declared if port.value is value), Endpoint.of(value))
        for op in self.main.body:
            if op.origin and op.origin.name == name and not op.results:
                raise BadInput(f"{op.origin.op} {name!r} gives no tensor", "name a node that has an output")
        raise self._undecided or no_such(role, name, [*names, *self.tensors])

    def _in_signature(self, name: str) -> Value:
        value = self.tensors.get(name.removesuffix(":0"))
        if value is None:
            raise BadInput(f"the signature names the tensor {name!r}, which is not in the graph", "the file is damaged")
        return value
