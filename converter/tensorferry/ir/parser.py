"""MLIR text to IR. Ops must be in generic syntax, except for modules, functions, returns and variables."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.ir import types
from tensorferry.ir.attribute_parser import AttributeParser, FunctionType
from tensorferry.ir.graph import CONSTANT_OPS, Block, Op, Origin, SourceTensor, Value
from tensorferry.ir.module import Function, Module, Variable
from tensorferry.ir.scanner import WORD
from tensorferry.ir.types import TensorType

_USE = re.compile(r"%[\w$.-]+(?:#\d+)?", re.ASCII)
_DEFINITION = re.compile(r"(%[\w$.-]+)(?::(\d{1,6}))?", re.ASCII)
_LABEL = re.compile(r"\^[\w$.-]+", re.ASCII)
_RETURN = re.compile(r"(?:func\.)?return\b|tf_device\.return\b")
_VARIABLE = re.compile(r"(?:tosa|core)\.variable\b")
_VISIBILITY = re.compile(r"(?:private|public|nested)\b")
_LINE_AND_COLUMN = re.compile(r"(?::\d+)+(?: to \d*(?::\d+)?)?")
_TERMINATORS = ("return", "yield", "Yield")


class _Location(NamedTuple):
    """The parts of an MLIR location that are read: a name, an alias, or several locations fused into one."""

    name: str | None = None
    alias: str | None = None
    parts: tuple[_Location, ...] = ()
    metadata: Any = None


def parse_module(text: str) -> Module:
    """Read a module, some functions, or just some ops, which then become the body of `@main`."""
    return _Parser(text).module()


class _Parser(AttributeParser):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.result = Module()
        self.scopes: list[dict[str, Value]] = [{}]
        self.early: dict[str, tuple[Value, int]] = {}  # used before they are defined, as in a graph with a cycle
        self.located: list[tuple[Op, _Location]] = []
        self.locations: dict[str, _Location] = {}

    def module(self) -> Module:
        loose = Block()
        while self.position < len(self.text) and not self.at("{-#"):
            self.item(loose)
        if loose.ops():
            if loose.terminator.name != "func.return":
                loose.insert(Op("func.return", loose.terminator.results))
            self.result.functions["main"] = Function("main", loose)
        self.end_function()
        if not self.result.functions:
            raise BadInput("the text holds no function")
        for op, location in self.located:
            self.locate(op, location)
        for op in self.result.walk():
            _separate_control_edges(op)
        return self.result

    def item(self, loose: Block) -> None:
        """One thing that may stand in a file or in a module."""
        if self.accept("#"):
            name = self.take(WORD, "a name")
            self.expect("=")
            if location := self.location():
                self.locations[name] = location
            else:
                self.aliases[name] = self.attribute()
        elif self.accept("module"):
            if self.accept("@"):
                self.name()
            self.result.attrs |= self.dictionary() if self.accept("attributes") else {}
            self.items(loose)
            self.location()
        elif self.accept('"builtin.module"()'):
            self.properties()
            self.expect("(")
            self.items(loose)
            self.expect(")")
            self.result.attrs |= self.generic_tail()
        elif self.accept("func.func"):
            self.function()
        elif self.accept('"func.func"()'):
            self.generic_function()
        elif self.match(_VARIABLE):
            self.expect("@")
            name = self.name()
            initial, type = self.dense() if self.accept("=") else (None, self.typed())
            self.result.variables[name] = Variable(type, initial)
            self.location()
        elif self.accept('"tosa.variable"()'):
            self.generic_variable()
        else:
            self.op(loose)

    def items(self, loose: Block) -> None:
        self.expect("{")
        while not self.accept("}"):
            self.nested(lambda: self.item(loose))

    def typed(self) -> TensorType:
        self.expect(":")
        return self.type()

    def properties(self) -> dict[str, Any]:
        if not self.accept("<"):
            return {}
        attrs = self.dictionary()
        self.expect(">")
        return attrs

    def generic_tail(self) -> dict[str, Any]:
        attrs = self.dictionary()
        self.expect(":")
        self.function_type()
        self.location()
        return attrs

    def generic_variable(self) -> None:
        start, attrs = self.position, self.properties() | self.generic_tail()
        try:
            type = TensorType(attrs["type"], tuple(attrs["var_shape"].tolist()))
            self.result.variables[attrs.get("sym_name") or attrs["name"]] = Variable(type, attrs.get("initial_value"))
        except (KeyError, AttributeError, TypeError):
            self.fail("a variable needs a name, a type and a shape", start)

    def function(self) -> None:
        visibility = self.match(_VISIBILITY)
        self.expect("@")
        start, name, body = self.position, self.name(), Block()
        self.scopes.append({})
        argument_attrs = self.listed("(", lambda: self.argument(body), ")")
        results: list[tuple[TensorType, dict[str, Any]]] = []
        if self.accept("->"):
            results = (
                self.listed("(", lambda: (self.type(), self.dictionary()), ")") if self.at("(") else [(self.type(), {})]
            )
        attrs = self.dictionary() if self.accept("attributes") else {}
        if visibility:
            attrs["sym_visibility"] = visibility[0]
        self.region(body)
        self.scopes.pop()
        self.location()
        self.add(start, Function(name, body, attrs, argument_attrs, [own for _, own in results]), len(results))

    def generic_function(self) -> None:
        start, attrs = self.position, self.properties()
        self.expect("(")
        body = self.region()
        self.expect(")")
        attrs |= self.generic_tail()
        name, type = attrs.pop("sym_name", None), attrs.pop("function_type", None)
        own = [attrs.pop(key, ()) for key in ("arg_attrs", "res_attrs")]
        listed = all(isinstance(part, tuple) and all(isinstance(entry, dict) for entry in part) for part in own)
        if not isinstance(name, str) or not isinstance(type, FunctionType) or not listed:
            self.fail("a function needs a name and a type", start)
        self.add(start, Function(name, body, attrs, *own), len(type.results))

    def add(self, start: int, function: Function, result_count: int) -> None:
        self.end_function()
        returned = sum(value.element is not types.control for value in function.body.results)
        if function.name in self.result.functions:
            self.fail(f"@{function.name} is defined twice", start)
        if returned != result_count or len(function.argument_attrs) != len(function.body.arguments):
            self.fail(f"the body of @{function.name} does not fit its type", start)
        del function.result_attrs[result_count:]
        self.result.functions[function.name] = function

    def end_function(self) -> None:
        for name, (_, position) in self.early.items():
            self.fail(f"{name} is not defined", position)

    def argument(self, block: Block) -> dict[str, Any]:
        start, name = self.position, self.take(_USE, "an argument")
        block.arguments.append(value := Value(self.typed()))
        self.define(name, value, start)
        attrs = self.dictionary()
        self.location()
        return attrs

    def region(self, block: Block | None = None) -> Block:
        body = block or Block()
        self.expect("{")
        self.scopes.append({})
        if self.match(_LABEL):
            if self.at("("):
                self.listed("(", lambda: self.argument(body), ")")
            self.expect(":")
        while not self.at("}"):
            self.op(body)
        if not body.terminator.name.endswith(_TERMINATORS):
            self.fail("a region must end with a return or a yield")
        self.expect("}")
        self.scopes.pop()
        return body

    def define(self, name: str, value: Value, position: int) -> None:
        name = name.removesuffix("#0")
        if name in self.scopes[-1]:
            self.fail(f"{name} is defined twice", position)
        self.scopes[-1][name] = value
        if name in self.early:
            self.early.pop(name)[0].replace_with(value)

    def use(self) -> tuple[str, int]:
        start = self.position
        return self.take(_USE, "a value").removesuffix("#0"), start

    def value(self, use: tuple[str, int], type: TensorType) -> Value:
        name, position = use
        for scope in reversed(self.scopes):
            if found := scope.get(name):
                if found.type != type and repr(found.type) != repr(type):  # each `?` is a symbol of its own
                    self.fail(f"{name} is a {found.type!r}, but is used as a {type!r}", position)
                return found
        return self.early.setdefault(name, (Value(type), position))[0]

    def op(self, block: Block) -> None:
        start = self.position
        names: list[str] = []
        while (not names or self.accept(",")) and (defined := self.match(_DEFINITION)):
            names += [f"{defined[1]}#{at}" for at in range(int(defined[2]))] if defined[2] else [defined[1]]
        if names:
            self.expect("=")
        attrs: dict[str, Any] = {}
        regions: list[Block] = []
        if short := self.match(_RETURN):
            name = "func.return" if short[0] == "return" else short[0]
            uses = self.listed("", self.use, ":") if self.at("%") else []
            signature = FunctionType([self.type() for at in range(len(uses)) if not at or self.accept(",")], [])
        else:
            if not self.at('"'):
                self.expected('an op in generic syntax, such as "tosa.add"(...) (see --mlir-print-op-generic)')
            name, uses, attrs = self.string(), self.listed("(", self.use, ")"), self.properties()
            regions = self.listed("(", self.region, ")") if self.at("(") else []
            attrs |= self.dictionary()
            self.expect(":")
            signature = self.function_type()
        if len(uses) != len(signature.inputs) or (names and len(names) != len(signature.results)):
            self.fail(f"the type of {name} does not fit its operands and results", start)
        op = block.insert(Op(name, map(self.value, uses, signature.inputs), signature.results, attrs, regions))
        if name in CONSTANT_OPS and not (op.results and isinstance(attrs.get(CONSTANT_OPS[name]), np.ndarray)):
            self.fail(f"{name} needs a result and a dense {CONSTANT_OPS[name]!r}", start)
        for result_name, result in zip(names, op.results):
            self.define(result_name, result, start)
        if location := self.location():
            self.located.append((op, location))

    def location(self) -> _Location | None:
        if not self.accept("loc("):
            return None
        location = self.inner_location()
        self.expect(")")
        return location

    def inner_location(self) -> _Location:
        if self.accept("#"):
            return _Location(alias=self.take(WORD, "a name"))
        if self.accept("unknown"):
            return _Location()
        if self.accept("fused"):
            metadata = self.listed("<", self.attribute, ">") if self.at("<") else []
            return _Location(
                parts=tuple(self.listed("[", self.inner_location, "]")), metadata=next(iter(metadata), None)
            )
        if self.accept("callsite("):
            callee = self.nested(self.inner_location)
            self.expect("at")
            self.nested(self.inner_location)
            self.expect(")")
            return callee
        name = self.string()
        if self.match(_LINE_AND_COLUMN):
            return _Location()
        if self.at("("):
            self.listed("(", self.inner_location, ")")
        return _Location(name)

    def resolved(self, location: _Location) -> _Location:
        return self.locations.get(location.alias, _Location()) if location.alias else location

    def source(self, location: _Location) -> SourceTensor | None:
        location = self.resolved(location)
        names = [part.name for part in map(self.resolved, (location, *location.parts)) if part.name is not None]
        return (
            SourceTensor(names[-1], location.metadata if isinstance(location.metadata, int) else 0) if names else None
        )

    def locate(self, op: Op, location: _Location) -> None:
        source, parts = self.source(location), self.resolved(location).parts
        op.origin = source and Origin(op.kind, source.name)
        sources: list[SourceTensor | None]
        if op.dialect == "tf" and source:
            sources = [SourceTensor(f"{source.name}:{at}" if at else source.name) for at in range(len(op.results))]
        else:
            sources = [self.source(part) for part in parts] if len(op.results) > 1 else [source]
        for result, own in zip(op.results, sources):
            result.source = own


def _separate_control_edges(op: Op) -> None:
    """In text, control edges are values of their own type."""
    if tokens := [value for value in op.operands if value.element is types.control]:
        op.set_operands([value for value in op.operands if value.element is not types.control])
        op.set_awaits(token.op for token in tokens if token.op)
    if op.results and op.results[-1].element is types.control:
        op.results.pop()
