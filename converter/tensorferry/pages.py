"""Self-contained web pages with sortable tables. All text that goes in here is escaped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #d1242f }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.1rem; margin-top: 2rem }
table { border-collapse: collapse; width: 100% }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top }
td { white-space: pre-wrap; overflow-wrap: break-word; max-width: 22rem }
th { cursor: pointer; white-space: nowrap; user-select: none }
th[aria-sort=ascending]::after { content: " \\25B4" } th[aria-sort=descending]::after { content: " \\25BE" }
td[data-number] { font-variant-numeric: tabular-nums; white-space: nowrap }
p { white-space: pre-wrap; overflow-wrap: anywhere }
.good { color: var(--good); font-weight: 600 } .bad { color: var(--bad); font-weight: 600 }
"""
_SCRIPT = """
for (const head of document.querySelectorAll("th")) head.onclick = () => {
  const sign = head.ariaSort === "ascending" ? -1 : 1, body = head.closest("table").tBodies[0];
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const number = cell => "number" in cell.dataset ? +cell.dataset.number : -Infinity;
  const order = (a, b) => number(a) - number(b) || a.textContent.localeCompare(b.textContent);
  body.append(...[...body.rows].sort((a, b) => sign * order(a.cells[head.cellIndex], b.cells[head.cellIndex])));
};
"""


class Cell(NamedTuple):
    """A cell whose `mood` is "good" or "bad"."""

    value: object
    mood: str


def page(title: str, *parts: str) -> str:
    """`parts` are HTML, such as what `paragraph` and `table` give."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{''.join(parts)}<script>{_SCRIPT}</script></body></html>\n"
    )


def paragraph(text: str, mood: str = "") -> str:
    return f'<p class="{mood}">{escape(text)}</p>\n'


def table(title: str, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Numbers sort as numbers, and None is an empty cell."""
    head = "".join(f"<th>{escape(column)}</th>" for column in columns)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>\n" for row in rows)
    return f"<h2>{escape(title)}</h2>\n<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>\n"


def _cell(cell: object) -> str:
    value, mood = cell if isinstance(cell, Cell) else (cell, "")
    start = f'<td class="{mood}"' if mood else "<td"
    if isinstance(value, int | float):
        order = value if abs(value) < 1e308 else "Infinity"  # NaN too: it is the worst error there is
        return f'{start} data-number="{order}">{value:{"," if isinstance(value, int) else ".3g"}}</td>'
    return f"{start}>{'' if value is None else escape(str(value))}</td>"
