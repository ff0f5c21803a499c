"""A zoo's results as JSON, CSV and a web page."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensorferry.files import staged
from tensorferry.pages import Cell, page, paragraph, table
from tensorferry.records import json_text
from tensorferry.text import counted
from tensorferry.zoo.jobs import EXIT_CODES, Outcome

_COLUMNS = ("model", "target", "status", "checked", "seconds", "ops", "output", "message")


class BlockingOp(NamedTuple):
    op: str
    target: str
    models: int
    reason: str  # the most common one


class Zoo(NamedTuple):
    """What `batch` did: an outcome for each model and target, and the ops that block the most models."""

    folder: str
    outcomes: list[Outcome]
    blocking_ops: list[BlockingOp]
    seconds: float

    @property
    def exit_code(self) -> int:
        """0 if all converted. Otherwise that of the gravest failure, a disagreement being the gravest."""
        return min(filter(None, (EXIT_CODES[outcome.status] for outcome in self.outcomes)), default=0)

    def tally(self) -> str:
        counts = Counter(outcome.status for outcome in self.outcomes)
        reused = sum(outcome.reused for outcome in self.outcomes)
        tally = ", ".join(f"{counts[status]} {status}" for status in EXIT_CODES if counts[status])
        return tally + (f" ({reused} unchanged since the last run)" if reused else "")

    def lines(self) -> list[str]:
        failed = [outcome for outcome in self.outcomes if outcome.status != "converted"]
        return [
            *(f"{each.status:9} {each.model} ({each.target}): {_gist(each)}" for each in failed),
            f"{self.tally()}, in {self.seconds:.1f} s; see {Path(self.folder, 'report.html')}",
        ]


def _gist(outcome: Outcome) -> str:
    return (str(outcome.blockers[0]) if outcome.blockers else outcome.message).partition("\n")[0]


def rank_blocking_ops(outcomes: Sequence[Outcome]) -> list[BlockingOp]:
    reasons: dict[tuple[str, str], dict[str, str]] = {}
    for outcome in outcomes:
        for blocker in outcome.blockers:
            reasons.setdefault((blocker.op, outcome.target), {}).setdefault(outcome.model, blocker.reason)
    ranked = [BlockingOp(*key, len(each), Counter(each.values()).most_common(1)[0][0]) for key, each in reasons.items()]
    return sorted(ranked, key=lambda each: (-each.models, each))


def write_reports(zoo: Zoo) -> None:
    for name, text in ("results.json", json_text(zoo)), ("results.csv", _csv(zoo)), ("report.html", _page(zoo)):
        with staged(Path(zoo.folder, name)) as path:
            path.write_bytes(text.encode(errors="backslashreplace"))


def _csv(zoo: Zoo) -> str:
    def inert(cell: object) -> object:
        """A spreadsheet would run a cell that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    text = io.StringIO()
    csv.writer(text).writerows([_COLUMNS, *([inert(getattr(each, key)) for key in _COLUMNS] for each in zoo.outcomes)])
    return text.getvalue()


def _page(zoo: Zoo) -> str:
    def row(each: Outcome) -> list[object]:
        status = Cell(each.status, "good" if each.status == "converted" else "bad")
        remarks = "\n".join(filter(None, (each.message, *each.notes)))
        return [each.model, each.target, status, "yes" if each.checked else "no", each.seconds, each.ops, remarks]

    blocking = table("Ops that block the most models", ("Op", "Target", "Models", "Reason"), zoo.blocking_ops)
    return page(
        f"A zoo of {counted(len({each.model for each in zoo.outcomes}), 'model')}",
        paragraph(zoo.tally(), "bad" if zoo.exit_code else "good"),
        blocking if zoo.blocking_ops else "",
        table("Models", ("Model", "Target", "Status", "Checked", "Seconds", "Ops", "Remarks"), map(row, zoo.outcomes)),
    )
