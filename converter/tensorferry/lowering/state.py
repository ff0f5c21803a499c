"""The variables of a model while it is lowered."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple, TypeAlias

from tensorferry import ops as core
from tensorferry.errors import Invalid, NotKnown, TensorferryError, Unsupported
from tensorferry.ir import Element, Symbol, TensorType, Value, Variable
from tensorferry.ir.sizes import shape_text
from tensorferry.ir.types import resource, unknown
from tensorferry.ops.control import READ_STATE
from tensorferry.rewrite.blockers import mark_blocked
from tensorferry.rewrite.bundles import Bundle


class Handle(NamedTuple):
    """A variable. A reference, which is TensorFlow 1's kind, stands where a tensor does."""

    name: str
    is_reference: bool = False


class Table(NamedTuple):
    """What stands for a table's handle."""

    name: str | int
    key: Element
    value: Element


# What a source value stands for while it is lowered. A bundle is a list, and None an operand that is left out.
Item: TypeAlias = Value | Bundle | Handle | Table | None


def tensor(item: Item) -> Value:
    if not isinstance(item, Value):
        raise Invalid("it has a list, a variable or a table where a tensor must stand")
    return item


class State:
    """Reads and writes become core ops in the order of the walk, which follows data and control edges."""

    def __init__(self, variables: dict[str, Variable]) -> None:
        self.variables = dict(variables)
        self.constants: Collection[str] = ()
        self.has_references = False
        self.was_read: set[str] = set()
        self.was_written: set[str] = set()

    def reference(self, name: str) -> Handle:
        self.has_references = True
        return Handle(name, is_reference=True)

    def dereferenced(self, item: Item) -> Item:
        return self.read(item) if type(item) is Handle and item.is_reference else item

    def read(self, variable: Handle | Value) -> Value:
        """A variable that nothing writes may have become a tensor already."""
        if isinstance(variable, Value):
            if variable.element is resource:
                raise NotKnown("its variable is not one of the model's own", "choose tensors as inputs with --input")
            return variable
        if variable.name not in self.variables:
            raise Invalid(f"it reads the variable {variable.name!r} before anything is assigned to it")
        type, initial = self.variables[variable.name]
        if variable.name in self.constants:
            return core.const(initial, type.element)
        self.was_read.add(variable.name)
        return core.read_state(variable.name, type)

    def write(self, variable: Handle | Value, value: Value) -> None:
        if isinstance(variable, Value):
            raise Unsupported("it assigns to a tensor that is not one of the model's variables")
        type = self.variables.setdefault(variable.name, Variable(value.type, None)).type
        if value.element is not type.element:
            raise Invalid(f"it assigns {value.type!r} to a variable of {type!r}")
        if type.shape is not None:
            try:
                value = core.assume_shape(value, shape=tuple(-1 if isinstance(n, Symbol) else n for n in type.shape))
            except Invalid:
                shapes = f"from {shape_text(type.shape)} to {shape_text(value.shape)}"
                raise Unsupported(f"it changes the shape of a variable {shapes}") from None
        if variable.name in self.constants and value.constant is self.variables[variable.name].initial:
            return
        if (read := value.defined_by(READ_STATE)) and read.attrs["name"] == variable.name:
            # Putting back what was read, as Keras on JAX does with its statistics, cannot by itself change a variable.
            core.write_state(variable.name, value)
        else:
            self._write(variable.name, value)

    def mark_unknown(self, variable: Handle, error: TensorferryError) -> None:
        """Give the variable a value that could not be computed."""
        type = self.variables.setdefault(variable.name, Variable(TensorType(unknown, None), None)).type
        self._write(variable.name, mark_blocked(error, (), [type]).result)

    def _write(self, name: str, value: Value) -> None:
        self.was_written.add(name)
        core.write_state(name, value)

    def never_written(self) -> set[str]:
        """The variables that were read, but always have their initial value."""
        return {name for name in self.was_read - self.was_written if self.variables[name].initial is not None}
