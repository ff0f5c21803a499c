"""The outcomes so far, a line of JSON each, so that a run can go on where another was stopped."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tensorferry.errors import Blocker
from tensorferry.files import staged
from tensorferry.zoo.jobs import Outcome

VERSION = 1


def _line(outcome: Outcome) -> str:
    return json.dumps({"version": VERSION, **outcome._asdict()}) + "\n"


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / ".journal.jsonl"
        self.earlier: dict[tuple[str, str], Outcome] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short: its job is done again
                fields = json.loads(line)
                if fields.pop("version") == VERSION:
                    blockers = tuple(Blocker(op, tuple(nodes), *words) for op, nodes, *words in fields["blockers"])
                    outcome = Outcome(**fields | {"blockers": blockers, "notes": tuple(fields["notes"])})
                    self.earlier[outcome.model, outcome.target] = outcome
        self._rewrite(self.earlier.values())

    def _rewrite(self, outcomes: Iterable[Outcome]) -> None:
        with staged(self.path) as path:
            path.write_text("".join(map(_line, outcomes)), "ascii")

    def add(self, outcome: Outcome) -> None:
        if not outcome.reused:
            with self.path.open("a", encoding="ascii") as file:
                file.write(_line(outcome))
