"""The op that is wrong as a model of its own, for a bug report."""

from __future__ import annotations

from pathlib import Path

from tensorferry.check.models import Model
from tensorferry.check.options import CheckOptions
from tensorferry.check.pieces import tensor_name
from tensorferry.check.tracing import Trace
from tensorferry.data.arrays import save_arrays
from tensorferry.files import check_destination
from tensorferry.runtimes.program import Cut


def save_reproducer(source: Model, trace: Trace, options: CheckOptions) -> str | None:
    """A folder with the model, `inputs.npz` for --data, and the source's result in `expected.npz`."""
    if (cut := source.loaded.runtime.cut) is None:
        return None
    fault = next(each for each in trace.findings if not each.gap.agrees)
    arrays, result = trace.arrays[fault.sample], fault.piece.name
    inputs = {name: arrays[name] for name in map(tensor_name, fault.piece.inputs)}
    suffix, data, names = cut(source.loaded.opening, source.module, Cut({x: inputs[x].shape for x in inputs}, result))
    folder = Path(options.reproducer or f"{Path(options.report or '').with_suffix('')}-fault")
    folder.mkdir(exist_ok=True)
    for name in f"op{suffix}", "inputs.npz", "expected.npz":
        check_destination(folder / name, source.loaded.opening.model, options.data)
    (folder / f"op{suffix}").write_bytes(data)
    save_arrays(folder / "inputs.npz", dict(zip(names, inputs.values())))
    save_arrays(folder / "expected.npz", {result: arrays[result]})
    return str(folder)
