"""What in a Keras file is code, or reads other files. Such a file is loaded only with --trust.

Keras 3 has a safe mode, which is on as well. Keras 2 has none for its .h5 files, and a weak one for archives.
"""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from typing import Any

from tensorferry.runtimes.tensorflow.harmless import is_harmless

_RUN_CODE = ("__lambda__", "TFSMLayer", "TorchModuleWrapper", "InstanceMethod", "ClassMethod")
_CALL_TENSORFLOW = ("TFOpLambda", "SlicingOpLambda")
_COMPUTING = re.compile(
    r"(compat\.v1\.)?((math|nn|linalg|image|signal|bitwise|dtypes|random|strings|quantization|__operators__)\.\w+"
    r"|(?!print$|Print$|.*(func|file|load|save|enable|disable|Reader|Writer|Session))\w+)"
)
_MODELLING = re.compile(
    r"(tf_)?keras(\.src)?(\.(layers|models|engine|activations|initializers|regularizers|constraints|mixed_precision"
    r"|applications|losses|metrics)(\.\w+)*)?"
)


def code_in(config: object, is_keras_2: bool) -> str | None:
    """Describe the first unsafe thing in a model's config, to complete "the file holds ...", or give None."""
    for entry in _mappings(config):
        kind, own = entry.get("class_name"), entry.get("config")
        own = own if isinstance(own, dict) else {}
        if kind in _RUN_CODE or "function_type" in own:
            return (
                "Python code, as a Lambda layer has"
                if kind in ("Lambda", "__lambda__")
                else f"a {kind}, which runs code"
            )
        if kind in _CALL_TENSORFLOW and not _COMPUTING.fullmatch(str(own.get("function"))):
            return f"a call of tf.{own.get('function')}"
        if kind == "TensorFlowOpLayer" and not (
            isinstance(node := own.get("node_def"), dict) and is_harmless(str(node.get("op")))
        ):
            return "a TensorFlow op that is not known to be harmless"
        if is_keras_2 and any(isinstance(own.get(name), str) for name in ("vocabulary", "idf_weights")):
            return "the path of a vocabulary file"
        if is_keras_2 and (module := entry.get("module")) and not _is_of_keras(str(module), entry.get("config")):
            return f"an import of {module}"
    return None


def _is_of_keras(module: str, function: object) -> bool:
    """Keras 2 says of a plain function, such as an activation, that it is from `builtins`."""
    return not hasattr(builtins, str(function)) if module == "builtins" else bool(_MODELLING.fullmatch(module))


def _mappings(config: object) -> Iterator[dict[str, Any]]:
    pending = [config]
    while pending:
        if isinstance(entry := pending.pop(), dict):
            yield entry
            pending += [value for key, value in entry.items() if key != "compile_config"]  # which is not loaded
        elif isinstance(entry, list):
            pending += entry


def reads_other_files(hdf5: Any) -> bool:
    """Whether an HDF5 file has a link or an array that points into another file."""
    import h5py

    def leads_out(name: str, link: object) -> bool | None:
        found = hdf5[name] if isinstance(link, h5py.HardLink) else None
        is_outside = isinstance(found, h5py.Dataset) and (found.external or found.is_virtual)
        return True if is_outside or isinstance(link, h5py.ExternalLink) else None

    return bool(hdf5.visititems_links(leads_out))
