"""`run`: a model of any format on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from tensorferry.api.summary import model_name, port
from tensorferry.check import warm_up
from tensorferry.check.models import Model
from tensorferry.check.options import CheckOptions
from tensorferry.check.reading import read_runnable
from tensorferry.check.samples import Sampler
from tensorferry.containers import takes_archives
from tensorferry.data import read_samples
from tensorferry.data.arrays import save_arrays
from tensorferry.errors import BadInput
from tensorferry.files import check_destination, staged
from tensorferry.flags import PathLike
from tensorferry.interface import Choices
from tensorferry.ir import Array
from tensorferry.ir.types import type_of
from tensorferry.loading import load_toolkit
from tensorferry.opening import Model as ModelFile
from tensorferry.progress import Progress
from tensorferry.runtimes.program import OutOfRange
from tensorferry.text import counted


class Run(NamedTuple):
    """What `run` gave. With several samples, each output has a first axis along them."""

    model: str
    runtime: str
    samples: int
    outputs: dict[str, Array]
    output: str | None

    def lines(self) -> list[str]:
        lines = [f"{self.model} on {self.runtime}, {counted(self.samples, 'sample')}"]
        for name, array in self.outputs.items():
            values = np.array2string(array.reshape(-1), 1000, 5, threshold=10, edgeitems=4)
            lines += [f"output  {port(name, type_of(array))}", f"        {values}"]
        return lines + [f"written to {self.output}"] * bool(self.output)


@takes_archives
def run(
    model: ModelFile,
    data: Any = None,
    output: PathLike | None = None,
    *,
    plugins: Sequence[PathLike] = (),
    pixels: str | None = None,
    runtime: str | None = None,
    seed: int = 0,
    trust: bool = False,
    progress: Progress | None = None,
    **choices: Unpack[Choices],
) -> Run:
    """Run `model`, which is a path, the bytes of a file or a GraphDef, on each sample in turn. State is carried.

    `data` is a path, an array or a mapping of arrays; without it one sample is made up.
    Raises `BadInput` or `CannotRun`.
    """
    options = CheckOptions(load_toolkit(plugins, trust=trust), runtime=runtime, trust=trust, progress=progress)
    if output is not None:
        check_destination(Path(output), model, data)
    warm_up(model, None, options.toolkit.formats, runtime)
    module = read_runnable(model, options, **choices)
    with ExitStack() as closing:
        source = Model.load(model, module, options, closing)
        if data is None:
            answers = next(Sampler(source, source.inputs, {}, seed).trials(stateful=False)).answers[:1]
        else:
            try:
                answers = source.run(list(read_samples(data, source.inputs, pixels)))
            except OutOfRange as error:
                raise BadInput(error.reason) from None
    columns = zip(*(each.outputs for each in answers))
    arrays = {name: _stacked(name, column) for (name, _), column in zip(module.main.outputs, columns)}
    if output is not None:
        with staged(Path(output)) as path:
            save_arrays(path, arrays)
    return Run(
        model_name(model), source.loaded.runtime.title, len(answers), arrays, None if output is None else str(output)
    )


def _stacked(name: str, arrays: Sequence[Array]) -> Array:
    if len({array.shape for array in arrays}) > 1:
        raise BadInput(f"output {name!r} has another shape for each sample", "run the samples one at a time")
    return np.stack(arrays) if len(arrays) > 1 else arrays[0]
