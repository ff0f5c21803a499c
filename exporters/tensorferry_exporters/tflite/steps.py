"""The order of the steps from any source to `tfl.*` ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorferry.interface.records import Signatures
from tensorferry.ir import Module
from tensorferry.pipeline import to_core
from tensorferry.schemas.tflite import SIGNATURES
from tensorferry_exporters.tflite.from_core import RECOGNISE, from_core
from tensorferry_exporters.tflite.kept import keep_own_ops
from tensorferry_exporters.tflite.metadata import keep_metadata
from tensorferry_exporters.tflite.signatures import convert_each_signature


def to_lite(module: Module) -> None:
    """Rewrite a module of source ops in the ops of a .tflite file, as the reader would give them for that file."""
    if module.dialect == "tfl" or (module.dialect is None and any(op.dialect == "tfl" for op in module.walk())):
        keep_metadata(module)
        keep_own_ops(module)
    elif module.attached(Signatures).are_all_kept:
        convert_each_signature(module, _as_deployed)
    else:
        _as_deployed(module)


def _as_deployed(module: Module) -> None:
    through_core(module, whole_layers=True)


def through_core(
    module: Module,
    *,
    whole_layers: bool = False,
    quantized: str = "exact",
    first: Sequence[Callable[[Module], None]] = (),
) -> None:
    """Rewrite it by way of the core, which folds batch norms and shape arithmetic. A .tflite source is no exception.

    With `whole_layers`, an LSTM and a Fourier transform each become LiteRT's one float op for that. `first` are
    passes for the core ops as they come from the lowerings.
    """
    keep_metadata(module)
    if chosen := module.attached(Signatures).chosen:
        module.main.attrs[SIGNATURES] = (chosen.name,)
    to_core(module, quantized, recognise=[*first, *RECOGNISE])
    from_core(module, whole_layers=whole_layers)
