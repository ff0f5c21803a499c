"""What the names in flags mean: a signature's key, or a tensor, where "x" and "x:0" are the same.

A tensor may also be named by the last parts of its name, if no other name ends in them.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from tensorferry.errors import BadInput, no_such
from tensorferry.interface.records import Inlined, Signatures
from tensorferry.ir import Module, Value
from tensorferry.limits import MAX_NESTING
from tensorferry.schemas.tflite import ALIAS

T = TypeVar("T")


class Endpoint(NamedTuple):
    """An input or an output, under the user's name for it."""

    name: str
    value: Value

    @staticmethod
    def of(value: Value) -> Endpoint:
        return Endpoint(value.source.name if value.source else "", value)


def _by_name(declared: list[Endpoint], attrs: list[dict[str, Any]]) -> dict[str, Endpoint]:
    keys = {own[ALIAS]: port for port, own in zip(declared, attrs) if ALIAS in own}
    return keys | {port.name: port for port in declared}


def _endings(name: str) -> list[str]:
    """The shorter forms of a name: b/c and c for a/b/c."""
    parts = name.split("/")[-MAX_NESTING:]
    return ["/".join(parts[at:]) for at in range(1, len(parts))]


class Endpoints:
    """`inputs` and `outputs` are those that the model declares."""

    def __init__(self, module: Module) -> None:
        self.module, self._calls = module, module.attached(Inlined).calls
        self.main = main = module.main
        self.inputs = [Endpoint(*named) for named in main.inputs]
        self.outputs = [Endpoint(*named) for named in main.outputs]
        self._result_attrs = dict(zip(main.body.results, main.result_attrs))
        _, signature, self._undecided, *_ = module.attached(Signatures)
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
        if len({port.value for port in found}) < len(flags):
            raise BadInput(f"two of {', '.join(map(repr, flags))} are the same tensor", "name it once")
        return found

    def output(self, name: str) -> Endpoint:
        return self._find("output or tensor", name, self.outputs, self.main.result_attrs)

    def attrs_of_result(self, value: Value) -> dict[str, Any]:
        return self._result_attrs.get(value, {})

    def has_exactly(self, name: str) -> bool:
        sides = (self.inputs, self.main.argument_attrs), (self.outputs, self.main.result_attrs)
        return any(self._exactly(name, *side) for side in sides)

    def short_name(self, value: Value) -> str:
        """The name that the tensor has in its own function, if a flag would find it by that."""
        whole = Endpoint.of(value).name
        own = next((ending for ending in reversed(_endings(whole)) if self._is_own(ending, whole)), whole)
        return own if self._ending_in(own) == [whole] and not self.has_exactly(own) else whole

    def _exactly(self, name: str, declared: list[Endpoint], attrs: list[dict[str, Any]]) -> Endpoint | None:
        names = _by_name(declared, attrs)
        for spelling in (name, name.removesuffix(":0"), f"{name}:0"):
            if spelling in names:
                return names[spelling]
            if (value := self.tensors.get(spelling)) is not None:
                return next((port for port in declared if port.value is value), Endpoint.of(value))
        return None

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.tensors:
            for ending in _endings(name.removesuffix(":0")):
                found.setdefault(ending, []).append(name)
        return found

    def _is_own(self, ending: str, name: str) -> bool:
        return name[: -len(ending) - 1] in self._calls

    def _ending_in(self, ending: str) -> list[str]:
        """The tensors whose names end so. Those with just this name in their own function win, as messages use it."""
        names = self._by_ending.get(ending, [])
        return [name for name in names if self._is_own(ending, name)] or names

    def _find(self, role: str, name: str, declared: list[Endpoint], attrs: list[dict[str, Any]]) -> Endpoint:
        if exact := self._exactly(name, declared, attrs):
            return exact
        matches = self._ending_in(ending := name.removesuffix(":0"))
        if len(matches) > 1:
            hint = f"give more of the name: {', '.join(map(repr, matches[:12]))}{', ...' * (len(matches) > 12)}"
            raise BadInput(f"the names of {len(matches)} tensors end in {name!r}", hint)
        if matches:
            value = self.tensors[matches[0]]
            return next((port for port in declared if port.value is value), Endpoint(ending, value))
        for op in self.module.walk():
            if op.origin and ending in (op.origin.name, *_endings(op.origin.name)):
                if not op.results:
                    raise BadInput(f"{op.origin.op} {name!r} gives no tensor", "name a node that has an output")
                if op.block is not self.main.body and not self._undecided:
                    reason = f"{op.origin.op} {name!r} is inside a branch, a loop or another signature"
                    raise BadInput(reason, "name a tensor before or after it, or choose its signature")
        if within := [each for each in self.tensors if f"/{ending}/" in f"/{each}"]:
            raise BadInput(f"{name!r} is a layer or a scope, not a tensor", f"its last tensor is {within[-1]!r}")
        short = map(self.short_name, self.tensors.values()) if self._calls else self.tensors
        raise self._undecided or no_such(role, name, [*_by_name(declared, attrs), *short])

    def _in_signature(self, name: str) -> Value:
        value = self.tensors.get(name.removesuffix(":0"))
        if value is None:
            raise BadInput(f"the signature names the tensor {name!r}, which is not in the graph", "the file is damaged")
        return value
