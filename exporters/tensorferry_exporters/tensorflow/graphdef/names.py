"""What nodes are called in the file."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tensorferry.ir import Function, Op, Value

_VALID = re.compile(r"[A-Za-z0-9.][\w.\-/>]*", re.ASCII)
_INVALID = re.compile(r"[^\w.\-/>]", re.ASCII)


class Names:
    """Gives out names that TensorFlow accepts, each once. A name that is fine already is kept."""

    def __init__(self) -> None:
        self.taken: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        if not _VALID.fullmatch(wanted):
            wanted = _INVALID.sub("_", wanted).lstrip("_-/>") or "node"
        name = wanted
        while name in self.taken:
            self.taken[wanted] += 1
            name = f"{wanted}_{self.taken[wanted]}"
        self.taken[name] = 0
        return name

    def claim_all(self, wishes: Iterable[tuple[Op | Value, str]]) -> dict[Op | Value, str]:
        """Give each free name to the first that asks for it. New names are made up last, so that they take none."""
        given: dict[Op | Value, str] = {}
        later = []
        for key, wanted in wishes:
            if wanted in self.taken or not _VALID.fullmatch(wanted):
                later.append((key, wanted))
            elif key not in given:
                given[key] = self.claim(wanted)
        for key, wanted in later:
            if key not in given:
                given[key] = self.claim(wanted)
        return given


def node_names(function: Function, arguments: list[str]) -> dict[Op | Value, str]:
    """A name for each argument and op. Where there is a clash, the inputs and outputs keep theirs."""
    returned = [result.op for result in function.body.results if result.op]
    ops = ((op, op.origin.name if op.origin else op.kind) for op in (*returned, *function.body.ops()[:-1]))
    return Names().claim_all((*zip(function.body.arguments, arguments), *ops))


def graph_names(main: Function) -> dict[Op | Value, str]:
    return node_names(main, [name.removesuffix(":0") for name, _ in main.inputs])
