"""Write the pages of docs/ that are made from declarations: the ops, the passes and the pattern library."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import ModuleType

from tensorferry.api.catalog import catalog
from tensorferry.lowering.table import lowers
from tensorferry.rewrite import builders, constraints
from tensorferry.rewrite.rules import Rule
from tensorferry.toolkit import Toolkit
from tensorferry_importers.tflite.quantized.table import kernels

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Made by tools/generate_docs.py. Change the declarations, then run `make docs`. -->"
NOT_FOR_TOSA = "not for TOSA"  # how a lowering's limits start when no TOSA op can do its work
ONLY_ONNX = "only for ONNX"  # followed by "and .tflite" where a builtin op does it too

OPS = """# Ops

Each op converts over its whole definition, but for the limits given. An op that is not listed is refused by name, and
[a plugin](extending.md) can add it. `tensorferry inspect` tells what blocks one model.

Some limits are the target's, and hold for every op: [TOSA](tosa.md) has no open sizes, strings, float64 or empty
outputs, [ONNX](onnx.md) needs the rank of each input, and [.tflite](tflite.md) has no float64 arithmetic. Complex
numbers may stand inside a model, but not at its ends. A TensorFlow source that stays a GraphDef or a SavedModel keeps
any op, listed or not, and so does a .tflite source that stays a .tflite.
"""
QUANTIZED = """An op that is marked as quantized converts on such tensors too,
[equal to LiteRT in every bit](integers.md) unless its
limits say otherwise. A Flex op converts as the TensorFlow op of its name.
"""
PASSES = """# Passes and patterns

`tensorferry opt MODEL -p 'a,b{option=1}'` runs passes and prints the IR. `convert --disable NAME` turns off a pass, a
pattern or [a lowering](ops.md), and `tensorferry passes` lists all their names.
"""
LIBRARY = """# The pattern library

Import these as `from tensorferry.plugin import builders, constraints`. [Extending](extending.md) shows them in use.
"""


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def op_row(root: str) -> list[str]:
    plain, quantized = lowers.by_root.get(root, []), kernels.by_root.get(root, [])
    limits = "; ".join(dict.fromkeys([*_limits(plain), *(f"quantized: {each}" for each in _limits(quantized))]))
    rule = (plain or quantized)[0]
    is_for_all = ONLY_ONNX not in limits
    takes = (  # a source whose dialect is the target's keeps its ops
        is_for_all and NOT_FOR_TOSA not in limits,
        True,
        is_for_all or root.startswith("tf."),
        is_for_all or root.startswith("tfl.") or f"{ONLY_ONNX} and .tflite" in limits,
    )
    row = [f"`{root.partition('.')[2]}`", f"`{rule.name}`", *("yes" if each else "no" for each in takes)]
    return [*row, "yes" if quantized else "", limits] if root.startswith("tfl.") else [*row, limits]


def _limits(rules: list[Rule]) -> list[str]:
    return [rule.limits for rule in rules if rule.limits]


def ops_page() -> str:
    roots = sorted(lowers.by_root.keys() | kernels.by_root.keys(), key=str.lower)
    tf, tfl = ([op_row(root) for root in roots if root.startswith(prefix)] for prefix in ("tf.", "tfl."))
    columns = ["Op", "Name for `--disable`", "TOSA", "ONNX", "GraphDef", ".tflite"]
    return "\n".join(
        [
            OPS,
            "## TensorFlow\n",
            table([*columns, "Limits"], tf),
            "## .tflite\n",
            QUANTIZED,
            table([*columns, "Quantized", "Limits"], tfl),
            "## StableHLO\n",
            "These are the ops of [a JAX export](sources.md#jax).\n",
            table([*columns, "Limits"], [op_row(root) for root in roots if root.startswith("stablehlo.")]),
        ]
    )


def passes_page() -> str:
    known = catalog(Toolkit())
    index = table(["Pass", "What it does"], ([f"[{each.name}](#{each.name})", each.summary] for each in known.passes))
    patterns = (
        [f"`{each.name}`", ", ".join(f"`{root}`" for root in each.roots), each.summary] for each in known.patterns
    )
    sections = ["\n".join(each.lines()) + "\n" for each in known.passes]
    return "\n".join(
        [PASSES, index, "## Patterns\n", table(["Pattern", "Root", "What it does"], patterns), "## Passes\n", *sections]
    )


def functions_of(module: ModuleType) -> str:
    def row(function: object) -> list[str]:
        assert inspect.isfunction(function)
        bare = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
        return [f"`{function.__name__}{inspect.Signature(bare)}`", " ".join((function.__doc__ or "").split())]

    own = [each for name, each in vars(module).items() if inspect.isfunction(each) and name[0] != "_"]
    return table(["Function", "Meaning"], (row(each) for each in own if each.__module__ == module.__name__))


def library_page() -> str:
    parts = [LIBRARY]
    for title, module in ("Constraints", constraints), ("Builders", builders):
        parts += [f"## {title}\n", f"{module.__doc__}\n", functions_of(module)]
    return "\n".join(parts)


def pages() -> dict[Path, str]:
    catalog(Toolkit())  # which loads every declaration
    texts = {"ops.md": ops_page(), "passes.md": passes_page(), "pattern-library.md": library_page()}
    return {DOCS / name: f"{NOTICE}\n\n{text}" for name, text in texts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
