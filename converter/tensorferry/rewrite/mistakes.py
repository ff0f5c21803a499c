"""Deciding what an exception in a rule or a pass means: a bad file if an op is malformed, and otherwise our bug."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorferry.errors import BadInput, Invalid
from tensorferry.ir import Module, Op, Value
from tensorferry.toolkit import Toolkit

MISTAKES = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


def _flaw(op: Op, operands: Sequence[object], toolkit: Toolkit) -> str | None:
    """How the op departs from its definition. It uses the translated operands, whose types may be more exact."""
    dialect = toolkit.formats.dialects.get(op.dialect)
    types = [(new if isinstance(new, Value) else old).type for old, new in zip(op.operands, operands)]
    return dialect.flaw(op, types) if dialect else None


def flaw_behind(error: Exception, op: Op, operands: Sequence[object], toolkit: Toolkit) -> Invalid:
    """What is wrong with the op whose rule raised `error`. If nothing is, the error is raised again."""
    if flaw := _flaw(op, operands, toolkit):
        return Invalid(flaw)
    if op.origin and not hasattr(error, "__notes__"):
        error.add_note(f"while converting {op.origin.op} {op.origin.name!r}")
    raise error


@contextmanager
def blaming_flaws(module: Module) -> Iterator[None]:
    """A malformed op may get past its own rule, and trip up a later step."""
    functions, toolkit = list(module.functions.values()), module.attached(Toolkit)
    try:
        yield
    except MISTAKES:
        for op in (op for function in functions for op in function.body.walk()):
            if op.origin and (flaw := _flaw(op, op.operands, toolkit)):
                raise BadInput(f"{op.origin.op} {op.origin.name!r} is not valid: {flaw}") from None
        raise
