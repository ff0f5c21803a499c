"""The check's findings as one web page."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path

from tensorferry.check.result import CheckResult, Gap, OpGap
from tensorferry.files import staged
from tensorferry.ir import Module
from tensorferry.opening import Model
from tensorferry.pages import Cell, page, paragraph, table

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 1000, 300, 60, 34, 260  # of the plot, in its own units
_DRIFT, _ALLOWED = "#2f81f7", "#888"


def write_report(path: Path, model: Model, source: Module, result: CheckResult) -> None:
    verdict, *details = (line.removeprefix("check").strip() for line in result.lines(verbose=True))
    gaps = dict(result.outputs)
    interface: list[Sequence[object]] = [
        ("input", name, repr(x.type), None, None, None) for name, x in source.main.inputs
    ]
    interface += [("output", name, repr(x.type), *_cells(gaps.get(name))) for name, x in source.main.outputs]
    parts = [
        paragraph(verdict[0].upper() + verdict[1:], {"passed": "good", "failed": "bad"}.get(result.status, "")),
        paragraph("\n".join([*details, *result.fixed])),
        table("Interface", ("role", "name", "type", "largest error", "allowed", "wrong, %"), interface),
    ]
    if result.ops:
        columns = "#", "op", "name", "own error", "allowed", "wrong, %", "whole run", "fused"
        rows = [
            (at, op.op, op.name, *_cells(op.gap), op.drift, ", ".join(each.split()[0] for each in op.fused[-5:]))
            for at, op in enumerate(result.ops, 1)
        ]
        parts += ["<h2>Error along the graph</h2>\n", _plot(result.ops), table("Ops", columns, rows)]
    name = os.path.basename(os.path.normpath(model)) if isinstance(model, str | os.PathLike) else "a model"
    with staged(path) as written:
        written.write_text(page(f"Check of {name}", *parts), "utf-8", "backslashreplace")


def _cells(gap: Gap | None) -> tuple[object, ...]:
    if gap is None:
        return None, None, None
    return Cell(gap.error, "" if gap.agrees else "bad"), float(gap.allowed), 100.0 * gap.wrong


def _plot(ops: Sequence[OpGap]) -> str:
    """On a logarithmic scale, with zero on a line of its own at the bottom."""
    errors = [size for op in ops for size in (op.gap.error, op.gap.allowed, op.drift) if 0 < size < math.inf] or [1.0]
    high = math.floor(math.log10(max(errors))) + 1
    low = max(math.floor(math.log10(min(errors))), high - 12)

    def x(at: int) -> float:
        return round(_LEFT + (_WIDTH - _LEFT) * (at + 0.5) / len(ops), 1)

    def y(error: float) -> float:
        decades = min(max(math.log10(error), low), high) - low if error else -0.1 * (high - low)
        return round(_BOTTOM - (_BOTTOM - _TOP) * (decades / (high - low) + 0.1) / 1.1, 1)

    def text(x: float, y: float, words: str, anchor: str = "start", color: str = "currentColor") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{color}">{words}</text>'

    def line(errors: Sequence[float], style: str) -> str:
        points = " ".join(f"{x(at)},{y(error)}" for at, error in enumerate(errors))
        return f'<polyline points="{points}" fill="none" {style}/>'

    marks = []
    for level in (0.0, *(10.0**power for power in range(low, high + 1, 1 + (high - low) // 8))):
        marks.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{y(level)}" y2="{y(level)}" stroke="var(--line)"/>')
        marks.append(text(_LEFT - 8, y(level) + 4, f"{level:g}", "end"))
    marks += [text(x(at), _BOTTOM + 18, str(at + 1), "middle") for at in range(0, len(ops), 1 + len(ops) // 20)]
    marks += [
        text((_LEFT + _WIDTH) / 2, _HEIGHT - 4, "ops in the order of the source", "middle"),
        text(_LEFT, 14, "&#9679; own error, given the source's inputs", color="var(--good)"),
        text(_LEFT + 290, 14, "&#9679; past its tolerance", color="var(--bad)"),
        text(_LEFT + 460, 14, "&#8212; error in a whole run", color=_DRIFT),
        text(_LEFT + 650, 14, "- - allowed", color=_ALLOWED),
        line([op.gap.allowed for op in ops], f'stroke="{_ALLOWED}" stroke-dasharray="4 3"'),
        line([op.drift for op in ops], f'stroke="{_DRIFT}" stroke-width="1.5"'),
    ]
    for at, op in enumerate(ops):
        style = 'r="3" fill="var(--good)"' if op.gap.agrees else 'r="5" fill="var(--bad)"'
        marks.append(
            f'<circle cx="{x(at)}" cy="{y(op.gap.error)}" {style}><title>{escape(f"{op}: {op.gap}")}</title></circle>'
        )
    start = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" font-size="13" role="img" aria-label="The error of each op">'
    return "\n".join([start, *marks, "</svg>\n"])
