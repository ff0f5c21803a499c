"""The outcomes so far, a line of JSON each, so that a run can go on where another was stopped."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from tensorferry.errors import Blocker
from tensorferry.files import staged
from tensorferry.zoo.jobs import Outcome

VERSION = 1
_RECEIPT = ".receipt-"


def _line(outcome: Outcome) -> str:
    return json.dumps({"version": VERSION, **outcome._asdict()}) + "\n"


def _outcomes_in(path: Path) -> list[Outcome]:
    outcomes = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short: its job is done again
            fields = json.loads(line)
            if fields.pop("version") == VERSION:
                blockers = tuple(Blocker(op, tuple(nodes), *words) for op, nodes, *words in fields["blockers"])
                outcomes.append(Outcome(**fields | {"blockers": blockers, "notes": tuple(fields["notes"])}))
    return outcomes


class Receipt:
    """One outcome, as a worker on another machine records it. Appending to one file is not safe across machines."""

    def __init__(self, folder: Path, model: str, target: str) -> None:
        self.path = folder / (_RECEIPT + hashlib.sha256(ascii((model, target)).encode()).hexdigest())

    def read(self) -> Outcome | None:
        return next(iter(_outcomes_in(self.path)), None)

    def write(self, outcome: Outcome) -> None:
        self.path.write_text(_line(outcome), "ascii")


class Journal:
    """The outcomes of earlier runs. Receipts left by a stopped run are merged in and deleted at the start."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / ".journal.jsonl"
        found = (outcome for path in (self.path, *self._receipts()) for outcome in _outcomes_in(path))
        self.earlier = {(each.model, each.target): each._replace(reused=False) for each in found}
        with staged(self.path) as path:
            path.write_text("".join(map(_line, self.earlier.values())), "ascii")
        self.remove_receipts()

    def _receipts(self) -> list[Path]:
        return list(self.path.parent.glob(_RECEIPT + "?" * 64))

    def remove_receipts(self) -> None:
        for path in self._receipts():
            path.unlink()

    def add(self, outcome: Outcome) -> None:
        if not outcome.reused:
            with self.path.open("a", encoding="ascii") as file:
                file.write(_line(outcome))
