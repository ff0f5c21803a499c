"""Wording that summaries share."""

from __future__ import annotations

from collections.abc import Mapping


def printable(text: str) -> str:
    """Names come from strangers' files, and must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: float) -> str:
    for unit in "B", "kB", "MB":
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} GB"


def most_common(counts: Mapping[str, int], most: int) -> str:
    """`Conv2D 53, Relu 49, ...`, from counts that are in falling order."""
    listed = [f"{name} {count:,}" for name, count in list(counts.items())[:most]]
    return ", ".join(listed + ["..."] * (len(counts) > most))
