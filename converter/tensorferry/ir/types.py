"""Element types and tensor types."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tensorferry.ir.sizes import Shape, Symbol, is_static, shape_text

if TYPE_CHECKING:
    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    Array = np.ndarray


class Element:
    """The type of one entry of a tensor. There is one object per type, so compare them with `is`."""

    __slots__ = ("name", "label", "kind", "bits", "_storage")

    def __init__(self, name: str, label: str, kind: str = "opaque", bits: int = 0, storage: str = "") -> None:
        self.name = name  # in MLIR text
        self.label = label  # in messages
        self.kind = kind  # bool, int, uint, float, complex, string or opaque
        self.bits = bits
        self._storage = storage or label
        ELEMENTS[name] = self

    def __repr__(self) -> str:
        return self.label

    def __reduce__(self) -> tuple[Any, ...]:
        return element_named, (self.name,)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type that holds it. That is wider for int4 and int48."""
        if self is bf16:
            import ml_dtypes  # noqa: F401  It teaches NumPy the name. It is slow to import, and few models need it.
        dtype: np.dtype[Any] = np.dtype(self._storage)
        return dtype

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer or bool type."""
        if self.kind == "int":
            return -(1 << (self.bits - 1)), (1 << (self.bits - 1)) - 1
        return 0, (1 << self.bits) - 1

    @property
    def finite_bounds(self) -> tuple[float, float]:
        """The least and the greatest finite value of an integer, bool or float type."""
        if not self.is_float:
            return self.bounds
        greatest = (2 - 2**-7) * 2.0**127 if self is bf16 else float(np.finfo(self.dtype).max)  # NumPy has no bfloat16
        return -greatest, greatest


ELEMENTS: dict[str, Element] = {}

boolean = Element("i1", "bool", "bool", 1)
i8 = Element("i8", "int8", "int", 8)
i16 = Element("i16", "int16", "int", 16)
i32 = Element("i32", "int32", "int", 32)
i64 = Element("i64", "int64", "int", 64)
u8 = Element("ui8", "uint8", "uint", 8)
u16 = Element("ui16", "uint16", "uint", 16)
u32 = Element("ui32", "uint32", "uint", 32)
u64 = Element("ui64", "uint64", "uint", 64)
f16 = Element("f16", "float16", "float", 16)
bf16 = Element("bf16", "bfloat16", "float", 16)
f32 = Element("f32", "float32", "float", 32)
f64 = Element("f64", "float64", "float", 64)
c64 = Element("complex<f32>", "complex64", "complex", 64)
c128 = Element("complex<f64>", "complex128", "complex", 128)
string = Element("!tf_type.string", "string", "string", storage="object")  # entries are bytes
_BY_DTYPE = {element._storage: element for element in ELEMENTS.values()}

i2 = Element("i2", "int2", "int", 2, "int8")
i4 = Element("i4", "int4", "int", 4, "int8")
u4 = Element("ui4", "uint4", "uint", 4, "uint8")
i48 = Element("i48", "int48", "int", 48, "int64")
index = Element("index", "index", "int", 64, "int64")
qint8 = Element("!tf_type.qint8", "qint8", "int", 8, "int8")
qint16 = Element("!tf_type.qint16", "qint16", "int", 16, "int16")
qint32 = Element("!tf_type.qint32", "qint32", "int", 32, "int32")
quint8 = Element("!tf_type.quint8", "quint8", "uint", 8, "uint8")
quint16 = Element("!tf_type.quint16", "quint16", "uint", 16, "uint16")
resource = Element("!tf_type.resource", "resource", storage="object")
variant = Element("!tf_type.variant", "variant", storage="object")
unknown = Element("!tf_type.unknown", "unknown", storage="object")  # for the results of unknown ops

# These three are not tensors in MLIR text.
none = Element("none", "none", storage="object")  # an optional operand that is left out
control = Element("!tf_executor.control", "control", storage="object")
tosa_shape = Element("!tosa.shape", "shape", "int", 64, "int64")

_seen_dtypes: dict[np.dtype[Any], Element] = {}  # a cache, since `dtype.name` is slow


def element_of(dtype: np.dtype[Any]) -> Element:
    """The ordinary element type of arrays of this NumPy type."""
    element = _seen_dtypes.get(dtype)
    if element is None:
        element = _seen_dtypes[dtype] = string if dtype.kind in "SU" else _BY_DTYPE[dtype.name]
    return element


def element_named(name: str) -> Element:
    """The element type with this MLIR name. One that we know nothing of is opaque: it can only be carried along."""
    return ELEMENTS.get(name) or Element(name, name.rpartition(".")[2], storage="object")


class Quantization(NamedTuple):
    """real = scale * (stored - zero_point), with one pair for the tensor or one for each index of `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None


class TensorType(NamedTuple):
    """A shape of None is an unknown rank. Only tensors of a .tflite source are quantized."""

    element: Element
    shape: Shape | None
    quantization: Quantization | None = None

    def __repr__(self) -> str:
        return f"{self.element.label}{shape_text(self.shape)}"

    @property
    def is_static(self) -> bool:
        return self.shape is not None and is_static(self.shape)

    @property
    def known_sizes(self) -> tuple[int | None, ...] | None:
        """The shape with None for each open size."""
        return None if self.shape is None else tuple(None if isinstance(size, Symbol) else size for size in self.shape)

    @property
    def steps(self) -> tuple[float, int] | tuple[tuple[float, ...], tuple[int, ...]] | tuple[None, None]:
        """The scale and the zero point of a quantized integer type. They are tuples if each channel has its own."""
        if self.quantization is None or not self.element.is_integer:
            return None, None
        scales, zero_points, _ = self.quantization
        return (scales[0], zero_points[0]) if len(scales) == 1 else (scales, zero_points)

    def with_element(self, element: Element) -> TensorType:
        return TensorType(element, self.shape)

    def with_shape(self, shape: Shape | None) -> TensorType:
        return TensorType(self.element, shape, self.quantization)

    def widened(self, other: TensorType) -> TensorType:
        """The most exact type that holds the values of both."""
        if self.shape is None or other.shape is None or len(self.shape) != len(other.shape):
            return self.with_shape(None)
        return self.with_shape(tuple(a if a == b else Symbol() for a, b in zip(self.shape, other.shape)))


def type_of(array: Array) -> TensorType:
    return TensorType(element_of(array.dtype), array.shape)
