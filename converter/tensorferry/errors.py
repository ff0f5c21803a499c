"""What can go wrong, and the exit code that each case has."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class TensorferryError(Exception):
    """A failure that the user can act on: a cause and, where there is one, a way out."""

    exit_code = 2

    def __init__(self, reason: str, hint: str = "") -> None:
        super().__init__(reason, hint)
        self.reason = reason
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.reason}\n  {self.hint}" if self.hint else self.reason


class Mismatch(TensorferryError):
    """The two versions of a model disagree. `result` is what would have been returned, with the details."""

    exit_code = 1
    result: Any = None


class BadInput(TensorferryError):
    """Bad usage, or a damaged or foreign file."""


class Invalid(BadInput):
    """Raised by a type rule: the operands of one op do not fit together. The driver adds the node's name."""


class Malformed(ValueError):
    """Raised by a reader: the bytes are not what their format says. Whoever opened the file adds its name."""


class CutShort(Malformed):
    """The bytes end in the middle of something."""


class Unsupported(TensorferryError):
    """Raised by a rule: one valid op cannot be expressed. The driver adds the node's name and goes on."""

    exit_code = 3


class NotKnown(Unsupported):
    """A rank, a size or a value is needed while converting, but is known only when the model runs."""


class Blocker(NamedTuple):
    """One reason why a model cannot be converted, with every node that it applies to."""

    op: str
    nodes: tuple[str, ...]
    reason: str
    hint: str = ""

    def __str__(self) -> str:
        more = f" and {len(self.nodes) - 1} more" if len(self.nodes) > 1 else ""
        line = f"{self.op} {self.nodes[0]!r}{more}: {self.reason}"
        return f"{line}\n  {self.hint}" if self.hint else line


class CannotConvert(TensorferryError):
    """A valid model that the target cannot express. `blockers` has all the reasons."""

    exit_code = 3

    def __init__(self, reason: str, blockers: Sequence[Blocker], way_out: str = "") -> None:
        super().__init__(reason, "\n".join([*map(str, blockers), *filter(None, [way_out])]).replace("\n", "\n  "))
        self.args = (reason, blockers, way_out)
        self.blockers = tuple(blockers)


class CannotRun(TensorferryError):
    """A runtime is missing, refuses the model or dies, or the model is not safe to run."""

    exit_code = 4


def no_such(kind: str, name: str, choices: Iterable[str]) -> BadInput:
    """The error for a mistyped name. It offers the nearest real ones, or all of them when they are few."""
    from difflib import get_close_matches

    known = list(dict.fromkeys(choices))
    if nearest := get_close_matches(name, known, n=3):
        hint = f"did you mean {' or '.join(map(repr, nearest))}?"
    else:
        hint = f"there are: {', '.join(map(repr, known[:12]))}{', ...' if len(known) > 12 else ''}" if known else ""
    return BadInput(f"there is no {kind} named {name!r}", hint)
