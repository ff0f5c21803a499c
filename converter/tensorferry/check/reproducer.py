"""The op that is wrong as a model of its own, for a bug report."""

from __future__ import annotations

from pathlib import Path
from tempfile import mkdtemp

from tensorferry.check.models import Model, tensor_name
from tensorferry.check.tracing import Finding, InnerView
from tensorferry.data.arrays import save_arrays
from tensorferry.opening import opened
from tensorferry.schemas.tflite import LiteTensors


def save_reproducer(source: Model, view: InnerView, fault: Finding) -> str | None:
    """A new temporary folder with the model, `inputs.npz` for --data, and the source's result in `expected.npz`."""
    result = fault.piece.name
    names = [*map(tensor_name, fault.piece.inputs)]
    inputs = [fault.arrays[name] for name in names]
    if source.format == "tflite":
        from tensorferry.runtimes.litert_cutting import cut

        subgraph, places = source.module.attached(LiteTensors)
        indices = [places[name][1] for name in (*names, result)]
        with opened(source.model) as file:
            suffix, data = ".tflite", cut(bytes(file.data), subgraph, indices[:-1], indices[-1:], bare=True)
    elif source.format in ("graphdef", "savedmodel"):
        from tensorferry.check.flattening import flattened, part_as_graphdef

        flat = flattened(source.module) if view.module is source.module else view.module
        suffix, (data, names) = ".pb", part_as_graphdef(flat, {name: x.shape for name, x in zip(names, inputs)}, result)
    else:
        return None
    folder = Path(mkdtemp(prefix="tensorferry-fault-"))
    (folder / f"op{suffix}").write_bytes(data)
    save_arrays(folder / "inputs.npz", dict(zip(names, inputs)))
    save_arrays(folder / "expected.npz", {result: fault.arrays[result]})
    return str(folder)
