"""The command that converts a model without the parsing or decoding at its start."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tensorferry import pipeline
from tensorferry.api.summary import model_name
from tensorferry.errors import TensorferryError
from tensorferry.flags import PathLike, listed
from tensorferry.formats import Target
from tensorferry.graph.preprocessing import DECODERS, starts_after_preprocessing
from tensorferry.interface import Choices, input_shapes
from tensorferry.ir import Value
from tensorferry.ir.types import string
from tensorferry.opening import Model
from tensorferry.toolkit import Toolkit


class Request(NamedTuple):
    """What `convert` was asked for, apart from the check."""

    model: Model
    output: Path | None
    to: str | None
    choices: Choices
    options: Mapping[str, object]
    plugins: Sequence[PathLike]


def way_past_preprocessing(
    request: Request, inputs: Iterable[tuple[str, Value]], kinds: Iterable[str], toolkit: Toolkit, blockers: int
) -> str:
    """A hint with the command that cuts off a model's input parsing, or "". Each cut is tried before it is advised."""
    texts = {name for name, value in inputs if value.element is string}
    if not texts and not any(kind.startswith(DECODERS) for kind in kinds):
        return ""
    module, choices, best = pipeline.load(request.model, toolkit, **request.choices), request.choices, None
    if not pipeline.is_tensorflow(module):
        return ""
    target = toolkit.formats.target_for(request.output, request.to)
    kept = {name: shape for name, shape in input_shapes(choices).items() if name.removesuffix(":0") not in texts}
    pipeline.choose_part(chosen := module.clone(), **choices)
    for start in starts_after_preprocessing(chosen):
        trial, cut = module.clone(), choices | Choices(inputs=kept | start)
        with suppress(TensorferryError):
            pipeline.choose_part(trial, **cut)
            if (left := len(pipeline.to_target(trial, target, request.options))) < blockers:
                best, blockers = cut, left
        if not blockers:
            break
    if best is None:
        return ""
    effect = "has fewer obstacles" if blockers else "converts"
    command = _command(request._replace(choices=best), target)
    return f"without the ops that parse its inputs, the model {effect}:\n  {command}"


def _command(request: Request, target: Target) -> str:
    model, output, to, choices, options, plugins = request
    words = ["tensorferry", "convert", model_name(model) if isinstance(model, str | os.PathLike) else "MODEL"]
    words += ["-o", str(output or f"model{target.suffixes[0]}")]
    for name, shape in input_shapes(choices).items():
        sizes = ",".join("?" if size is None else str(size) for size in shape or ())
        words += ["--input", name if shape is None else f"{name}=[{sizes}]"]
    for name, literal in (choices.get("fix") or {}).items():
        words += ["--fix", f"{name}={json.dumps(literal, default=lambda array: array.tolist())}"]
    given = [("--to", to), *((option.flag, options.get(option.name)) for option in target.options)]
    given += [("--output", choices.get("outputs")), ("--signature", choices.get("signature"))]
    for flag, value in (*given, ("--tags", choices.get("tags")), ("--plugin", plugins)):
        for each in [value] if isinstance(value, int) else listed(value or ()):
            words += [flag] * each if isinstance(each, bool) else [flag, str(each)]
    return shlex.join(words)
