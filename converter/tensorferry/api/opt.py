"""`opt`: run chosen passes, and give the IR."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from tensorferry import pipeline
from tensorferry.api.catalog import passes_of
from tensorferry.api.toolkits import checked_toolkit
from tensorferry.containers import takes_archives
from tensorferry.errors import BadInput, no_such
from tensorferry.files import check_destination, staged
from tensorferry.flags import PathLike
from tensorferry.interface import Choices
from tensorferry.ir import Module
from tensorferry.ir.printer import module_text, write_module
from tensorferry.ir.verifier import verify_module
from tensorferry.opening import Model
from tensorferry.rewrite.passes import Pass
from tensorferry.toolkit import Toolkit

_STEP = re.compile(r"\s*([^\s,{}]+)\s*(?:\{([^{}]*)\}\s*)?(?:,|$)")


class Step(NamedTuple):
    name: str
    seconds: float


class Optimized(NamedTuple):
    """`text` is the IR after the last pass, unless that went to a file."""

    text: str | None
    steps: list[Step]
    notes: list[str]

    def lines(self) -> list[str]:
        return self.text.splitlines() if self.text else []


@takes_archives
def opt(
    model: Model,
    passes: str | Sequence[str] = (),
    output: PathLike | None = None,
    *,
    disable: Sequence[str] = (),
    plugins: Sequence[PathLike] = (),
    trust: bool = False,
    elide_above: int | None = None,
    after_each: Callable[[str, str], object] | None = None,
    **choices: Unpack[Choices],
) -> Optimized:
    """Run `passes`, written as in "a,b{option=1}", on a model or on IR text (a path, the bytes of a file, or lines).

    An `output` that ends in .pb or .pbtxt gets a GraphDef, and any other IR text. `after_each` is called with the name
    of each pass and the IR that it left. Constants of more than `elide_above` entries are left out of the text.
    """
    if isinstance(model, str) and "\n" in model:
        model = model.encode()
    if output is not None:
        check_destination(Path(output), model)
    toolkit = checked_toolkit(plugins, disable, trust=trust)
    chosen = parse_passes(passes if isinstance(passes, str) else ",".join(passes), passes_of(toolkit))
    steps = []
    with pipeline.without_collection():
        module = pipeline.load(model, toolkit, **choices)
        # IR text has its interface, and a graph that no pass sees needs none.
        if choices.get("inputs") or choices.get("outputs") or choices.get("fix") or (chosen and module.dialect):
            pipeline.choose_part(module, **choices)
        verify_module(module)
        for declared, options in chosen:
            start = time.perf_counter()
            declared.run(module, **options)
            steps.append(Step(declared.name, time.perf_counter() - start))
            verify_module(module)
            if after_each:
                after_each(declared.name, module_text(module, elide_above=elide_above))
        return Optimized(_text(module, output, elide_above), steps, module.notes)


def _text(module: Module, output: PathLike | None, elide_above: int | None) -> str | None:
    if output is None:
        return module_text(module, elide_above=elide_above)
    targets = module.attached(Toolkit).formats.targets
    target = next(
        (each for each in targets if each.write_as_it_is and Path(output).suffix.lower() in each.suffixes), None
    )
    with staged(Path(output)) as path:
        if target and target.write_as_it_is:
            target.write_as_it_is(module, path)
        else:
            with path.open("wb") as file:
                write_module(module, file.write, elide_above=elide_above)
    return None


def parse_passes(text: str, passes: Mapping[str, Pass[...]]) -> list[tuple[Pass[...], dict[str, Any]]]:
    chosen, position = [], 0
    while text[position:].strip():
        step = _STEP.match(text, position)
        if step is None:
            raise BadInput(f"cannot read the passes at {text[position:]!r}", "write them like -p 'a,b{option=1}'")
        if step[1] not in passes:
            raise no_such("pass", step[1], passes)
        declared, position = passes[step[1]], step.end()
        settings = re.split(r"[\s,]+(?=[\w-]+=)", re.sub(r"\s*=\s*", "=", (step[2] or "").strip()))
        chosen.append((declared, dict(_option(declared, setting) for setting in settings if setting)))
    return chosen


def _option(declared: Pass[...], setting: str) -> tuple[str, Any]:
    """Parse one `name=value` of a pass. The value gets the type of the option's default."""
    name, _, text = setting.partition("=")
    if name not in declared.options:
        raise no_such(f"option of {declared.name}", name, declared.options)
    default = declared.options[name]
    try:
        if isinstance(default, bool):
            return name.replace("-", "_"), {"true": True, "": True, "false": False}[text.lower()]
        read: Callable[[str], Any] = (
            (lambda text: tuple(text.split(","))) if isinstance(default, tuple) else type(default)
        )
        return name.replace("-", "_"), text if default is None else read(text)
    except (KeyError, ValueError):
        raise BadInput(f"{name} of {declared.name} takes a value like {str(default).lower()}, not {text!r}") from None
