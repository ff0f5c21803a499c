"""The web page of `quantize --report`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from tensorferry.pages import page, paragraph, table
from tensorferry.quantizer.outcome import Layer

_WIDTH, _HEIGHT, _MARGIN = 1000, 260, 50
_DECADES = 4  # from 100% down
_COLOURS = {"int8": "#0969da", "int16": "#bc4c00"}


def report_page(title: str, summary: Sequence[str], is_good: bool, layers: Sequence[Layer]) -> str:
    rows = (
        (at, each.name, each.op, each.width, None if each.error is None else 100 * each.error, 100 * each.share)
        for at, each in enumerate(layers)
    )
    columns = "#", "Name", "Op", "Width", "Error of its result, %", "Part in the outputs' error, %"
    return page(
        title,
        paragraph("near enough" if is_good else "nothing was written", "good" if is_good else "bad"),
        paragraph("\n".join(summary)),
        "<h2>The error along the graph</h2>\n",
        _plot(layers),
        table("Layers", columns, rows),
    )


def _plot(layers: Sequence[Layer]) -> str:
    """Each op's error over the spread of its result, on a scale of powers of ten."""

    def height(error: float) -> float:
        return _MARGIN / 2 + _HEIGHT * min(max(-math.log10(error or 1e-30) / _DECADES, 0), 1)

    parts = []
    for power in range(_DECADES + 1):
        y = height(10.0**-power)
        parts.append(
            f'<path d="M{_MARGIN} {y}h{_WIDTH}" stroke="#8884"/><text x="0" y="{y + 4}">{100 / 10**power:g}%</text>'
        )
    for at, each in enumerate(layers):
        if each.error is not None:
            x, label = _MARGIN + _WIDTH * (at + 0.5) / len(layers), escape(f"{at}: {each}, {each.error:.2%}")
            place = f'cx="{x:.1f}" cy="{height(each.error):.1f}"'
            parts.append(f'<circle {place} r="3.5" fill="{_COLOURS[each.width]}"><title>{label}</title></circle>')
    for at, (width, colour) in enumerate(_COLOURS.items()):
        parts.append(f'<text x="{_MARGIN + 70 * at}" y="14" fill="{colour}">&#9679; {width}</text>')
    box = f'viewBox="0 0 {_WIDTH + _MARGIN} {_HEIGHT + _MARGIN}"'
    return f'<svg {box} role="img" aria-label="The error of each layer" fill="currentColor">{"".join(parts)}</svg>\n'
