"""Types and attributes in MLIR text."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple

import numpy as np

from tensorferry.ir import types
from tensorferry.ir.attributes import Enum, FunctionRef, IntArray, Integer, Real, ShapeAttr
from tensorferry.ir.scanner import WORD, Scanner
from tensorferry.ir.sizes import Symbol
from tensorferry.ir.types import Array, Element, Quantization, TensorType
from tensorferry.limits import MAX_RANK

_NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]{1,32}|\d{1,400}(?:\.\d*)?(?:[eE][-+]?\d+)?)", re.ASCII)
_SIZES = re.compile(r"(?:(?:\d{1,18}|[?*])x)*", re.ASCII)
_PLAIN_TYPE = re.compile(r"tensor<[\dx]*[a-z]+\d*>|!tosa\.shape<\d+>", re.ASCII)
_ELEMENT = re.compile(r"complex<f\d\d>|!?[A-Za-z_][\w.]*", re.ASCII)
_KEYWORD = re.compile(r"(?:true|false|unit)\b")
_RESOURCE = re.compile(r'([\w.$-]+|"[^"\n]*")\s*:\s*"0x')
_KEYWORDS = {"true": True, "false": False, "unit": None}


class FunctionType(NamedTuple):
    inputs: list[TensorType]
    results: list[TensorType]


class AttributeParser(Scanner):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.aliases: dict[str, Any] = {}
        self._plain_types: dict[str, TensorType] = {}  # most of the text is the same few types
        self._resources: dict[str, int] | None = None

    def type(self) -> TensorType:
        plain = _PLAIN_TYPE.match(self.text, self.position)
        if plain is None:
            return self._type()
        known = self._plain_types.get(plain[0])
        if known is None:
            known = self._plain_types[plain[0]] = self._type()
        self.move_to(plain.end())
        return known

    def _type(self) -> TensorType:
        if self.accept("!tosa.shape<"):
            type = TensorType(types.tosa_shape, (self.integer(),))
        elif self.accept("tensor<"):
            sizes = self.take(_SIZES, "sizes").split("x")[:-1]
            if len(sizes) > MAX_RANK:
                self.fail(f"the rank is past the limit of {MAX_RANK}")
            shape = None if "*" in sizes else tuple(Symbol() if size == "?" else int(size) for size in sizes)
            element, quantization = self._quantized() if self.accept("!quant.uniform<") else (self.element(), None)
            type = TensorType(element, shape, quantization)
        else:
            return TensorType(self.element(), ())
        self.expect(">")
        return type

    def element(self) -> Element:
        start = self.position
        name = self.take(_ELEMENT, "a type")
        if not name.startswith("!"):
            return types.ELEMENTS.get(name.removeprefix("s")) or self.fail(f"{name!r} is not a type", start)
        if self.at("<"):
            self.bracketed()  # what a resource or a variant holds is inferred again when it is needed
        return types.element_named(name)

    def _quantized(self) -> tuple[Element, Quantization]:
        def pair() -> tuple[float, int]:
            return self.number(self.take(_NUMBER, "a scale"), types.f64), self.integer() if self.accept(":") else 0

        element = types.ELEMENTS.get(self.take(WORD, "a type").replace("u", "ui")) or self.expected("an integer type")
        if self.at("<"):
            self.bracketed()
        self.expect(":")
        self.element()
        axis = self.integer() if self.accept(":") else None
        self.expect(",")
        pairs = [pair()] if axis is None else self.listed("{", pair, "}")
        self.expect(">")
        return element, Quantization(tuple(scale for scale, _ in pairs), tuple(zero for _, zero in pairs), axis)

    def function_type(self) -> FunctionType:
        inputs = self.listed("(", self.type, ")")
        self.expect("->")
        return FunctionType(inputs, self.listed("(", self.type, ")") if self.at("(") else [self.type()])

    def dictionary(self) -> dict[str, Any]:
        """A `{...}` if one stands here."""
        if not self.at("{"):
            return {}
        return dict(self.listed("{", lambda: (self.name(), self.attribute() if self.accept("=") else None), "}"))

    def attribute(self) -> Any:
        if self.at('"'):
            return self.string()
        if self.at("["):
            return tuple(self.listed("[", self.attribute, "]"))
        if self.at("{"):
            return self.dictionary()
        if self.at("("):
            return self.function_type()
        if self.accept("@"):
            return FunctionRef(self.name())
        if self.accept("#"):
            return self._dialect_attribute()
        if self.at("dense"):
            return self.dense()[0]
        if self.accept("array<"):
            element = self.element()
            entries = [] if self.accept(">") else self.listed(":", self._literal, ">")
            return IntArray([self.number(entry, types.i64) for entry in entries], element)
        if keyword := self.match(_KEYWORD):
            return _KEYWORDS[keyword[0]]
        if literal := self.match(_NUMBER):
            return self._typed_number(literal[0])
        return self.type() if self.at(("tensor<", "!tosa.shape<")) else self.element()

    def _typed_number(self, literal: str) -> int | float:
        element = self.element() if self.accept(":") else types.f64 if "." in literal else types.i64
        value: int | float = self.number(literal, element)
        if element is types.i64 or element is types.f32:
            return value
        return Real(value, element) if element.is_float else Integer(int(value), element)

    def _dialect_attribute(self) -> Any:
        start, kind = self.position, self.take(WORD, "a name")
        if not self.at("<"):
            return self.aliases[kind] if kind in self.aliases else self.fail(f"#{kind} is not defined", start)
        if kind == "tf_type.func":
            self.expect("<@")
            name = self.name()
            self.expect(",")
            attrs = self.dictionary()
            self.expect(">")
            return FunctionRef(name, tuple(attrs.items()))
        body = self.bracketed()
        if kind != "tf_type.shape":
            return Enum(body, kind)
        if not _SIZES.fullmatch(body and body + "x"):
            self.fail(f"{body!r} is not a shape", start)
        sizes = body.split("x") if body else []
        return ShapeAttr(None if "*" in sizes else tuple(-1 if size == "?" else int(size) for size in sizes))

    def number(self, literal: Any, element: Element) -> Any:
        """The value of a literal, now that its type is known."""
        try:
            if element.kind == "complex":
                part = types.f32 if element is types.c64 else types.f64
                return complex(*(self.number(half, part) for half in literal))
            if element.kind in ("string", "opaque"):
                return bytes(literal)
            if isinstance(literal, bool):
                return literal
            if not element.is_float:
                return int(literal, 16 if "x" in literal else 10)
            if "x" in literal:
                return float(np.array(int(literal, 16), f"u{element.bits // 8}").view(element.dtype))
            with np.errstate(over="ignore"):
                return float(np.array(float(literal), element.dtype))
        except (ValueError, TypeError, OverflowError):
            self.fail(f"{str(literal)[:40]!r} is not a value of type {element.name}")

    def _literal(self) -> Any:
        if self.at("["):
            return self.listed("[", self._literal, "]")
        if self.at("("):
            return tuple(self.listed("(", self._literal, ")"))
        if self.at('"'):
            return self.string().encode(errors="surrogateescape")
        keyword = self.match(_KEYWORD)
        return keyword[0] == "true" if keyword else self.take(_NUMBER, "a number")

    def dense(self) -> tuple[Array, TensorType]:
        start = self.position
        data: Any
        if self.accept("dense_resource"):
            data = self._resource(self.bracketed())
        else:
            self.expect("dense<")
            if self.at('"0x'):
                data, end = self._hex(self.position + 3)
                self.move_to(end)
            else:
                data = [] if self.at(">") else self._literal()
            self.expect(">")
        self.expect(":")
        type = self.type()
        if type.shape is None or not type.is_static:
            self.fail("a constant needs a fixed shape", start)
        shape = tuple(map(int, type.shape))
        try:
            if isinstance(data, memoryview):
                entries = _from_bytes(data, type.element, math.prod(shape))
            else:
                entries = self._from_literals(data, type.element)
            return (np.broadcast_to(entries.reshape(()), shape) if len(entries) == 1 else entries.reshape(shape)), type
        except (ValueError, OverflowError):
            self.fail(f"these values do not fill a {type!r}", start)

    def _from_literals(self, literals: Any, element: Element) -> Array:
        flat = [literals]
        while flat and isinstance(flat[0], list):
            flat = [entry for row in flat for entry in (row if isinstance(row, list) else [row])]
        values = [self.number(literal, element) for literal in flat]
        if element.kind == "int":  # MLIR's integers have no sign, so 255 is a way to write an i8
            values = [value - (1 << element.bits) if value > element.bounds[1] else value for value in values]
        return np.array(values, element.dtype)

    def _hex(self, start: int) -> tuple[memoryview, int]:
        end = self.text.find('"', start)
        if end < 0:
            self.fail("the text is cut short in this string", start)
        try:
            return memoryview(bytes.fromhex(self.text[start:end])), end + 1
        except ValueError:
            self.fail("this is not hexadecimal data", start)

    def _resource(self, name: str) -> memoryview:
        if self._resources is None:
            section = self.text.rfind("{-#")
            found = _RESOURCE.finditer(self.text, section) if section >= 0 else ()
            self._resources = {entry[1]: entry.end() for entry in found}
        if name not in self._resources:
            self.fail(f"the text does not hold the data of resource {name!r}")
        return self._hex(self._resources[name])[0][4:]  # after the alignment


def _from_bytes(data: memoryview, element: Element, count: int) -> Array:
    raw = np.frombuffer(data, np.uint8)
    if element is types.i48:
        return np.pad(raw.reshape(-1, 6), ((0, 0), (2, 0))).view(np.int64).reshape(-1) >> 16
    if element is types.boolean:  # older tools pack eight to a byte
        return (raw if len(raw) == count else np.unpackbits(raw, bitorder="little")[:count]).astype(bool)
    if element.kind == "int" and element.bits < 8:
        return (raw << (8 - element.bits)).view(np.int8) >> (8 - element.bits)
    return np.frombuffer(data, element.dtype)
