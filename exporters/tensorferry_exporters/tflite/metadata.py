"""Which of a .tflite source's metadata still holds for the file that is written."""

from __future__ import annotations

from tensorferry.ir import Module
from tensorferry.schemas.tflite import LiteFile

_DESCRIPTION = "TFLITE_METADATA"  # of the inputs and the outputs, in their order: labels, means and so on
# These know tensors, ops or buffers by their places in the file, which change.
_BY_PLACE = ("OfflineMemoryAllocation", "model_control_dependencies", "debug_metadata", "buffer_location")


def keep_metadata(module: Module) -> None:
    """Attach the metadata that still holds to the module, for the writer."""
    metadata, main = module.attached(LiteFile).metadata(), module.main
    entries = [(name, content) for name, content in metadata.entries if name not in _BY_PLACE]
    if _BY_PLACE[0] in dict(metadata.entries):
        module.note("the source's plan of its memory is left out, since the tensors have other places now")
    ends = [tuple(name for name, _ in side) for side in (main.inputs, main.outputs)]
    if _DESCRIPTION in dict(entries) and ends != [metadata.inputs, metadata.outputs]:
        entries = [(name, content) for name, content in entries if name != _DESCRIPTION]
        module.note("the metadata that describes the inputs and outputs is left out, since they have changed")
    module.attach(metadata._replace(entries=entries))
