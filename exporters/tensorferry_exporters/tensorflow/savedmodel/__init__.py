"""IR of `tf.*` ops to a SavedModel of graph and signatures, which both of TensorFlow's loaders and TF Serving open.

What the return of `@main` awaits is run once, on loading.
"""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from tensorferry.errors import BadInput
from tensorferry.graph.assets import name_assets_by_file
from tensorferry.interface.records import DEFAULT_SIGNATURE, Signatures
from tensorferry.ir import Builder, Module, Op, Origin, Value
from tensorferry.ir.types import string
from tensorferry.rewrite.builders import tf_op
from tensorferry.schemas.tf_protos import message_class
from tensorferry.schemas.tf_records import SavedModelExtras
from tensorferry.schemas.tf_values import data_type_of
from tensorferry_exporters.shared.wire import field, write_parts
from tensorferry_exporters.tensorflow.graphdef import graph_parts, shape_attribute, tensor_names
from tensorferry_exporters.tensorflow.graphdef.names import graph_names
from tensorferry_exporters.tensorflow.graphdef.values import shape_proto
from tensorferry_exporters.tensorflow.savedmodel.checkpoint import write_checkpoint
from tensorferry_exporters.tensorflow.savedmodel.saver import Saver, add_saver, move_weights_to_variables

_META_GRAPHS, _GRAPH = 2, 2  # field numbers, of SavedModel and of MetaGraphDef
_V2 = 2  # SaverDef's checkpoint format


def write_savedmodel(module: Module, folder: Path, *, most_in_graph: int = 3 << 29) -> None:
    """Past `most_in_graph` bytes, the large constants go into the checkpoint."""
    module = module.clone()
    body = module.main.body
    (folder / "variables").mkdir(parents=True)
    move_weights_to_variables(module, most_in_graph)
    saver = add_saver(module) if next(body.walk("tf.VarHandleOp"), None) else None
    assets = _copy_assets(module, folder)
    with Builder(body, body.terminator, Origin("NoOp", "init")):
        init = tf_op("NoOp")
    init.set_awaits(body.terminator.awaits)

    names, tags = graph_names(module.main), module.attached(SavedModelExtras).tags
    meta = message_class("MetaGraphDef")(meta_info_def={"tags": ["serve"] if tags is None else tags})
    meta.collection_def["saved_model_main_op"].node_list.value.append(names[init])
    for op, filename in assets.items():
        meta.asset_file_def.add(tensor_info={"name": f"{names[op]}:0"}, filename=filename)
    for key, signature in _signatures(module).items():
        meta.signature_def[key].CopyFrom(signature)
    if saver:
        _declare(meta, saver, names)
        write_checkpoint(str(folder / "variables" / "variables"), module.variables)
    with open(folder / "saved_model.pb", "wb") as file:
        version = message_class("SavedModel")(saved_model_schema_version=1).SerializeToString()
        write_parts(file, [version, field(_META_GRAPHS, meta.SerializeToString(), field(_GRAPH, *graph_parts(module)))])


def _signatures(module: Module) -> dict[str, Any]:
    signatures = module.attached(Signatures)
    if signatures.are_all_kept:
        return {key: module.attached(SavedModelExtras).signature_defs[key] for key in signatures.offered}
    inputs, outputs = (
        {
            key.removesuffix(":0"): {
                "name": name,
                "dtype": data_type_of(value.element),
                "tensor_shape": shape_proto(shape_attribute(value.type).sizes),
            }
            for (key, value), name in zip(ports, names)
        }
        for ports, names in zip((module.main.inputs, module.main.outputs), tensor_names(module))
    )
    key = signatures.chosen.name if signatures.chosen else DEFAULT_SIGNATURE
    return {
        key: message_class("SignatureDef")(inputs=inputs, outputs=outputs, method_name="tensorflow/serving/predict")
    }


def _declare(meta: Any, saver: Saver, names: dict[Op | Value, str]) -> None:
    meta.saver_def.filename_tensor_name = f"{names[saver.filename]}:0"
    meta.saver_def.save_tensor_name = f"{names[saver.save]}:0"
    meta.saver_def.restore_op_name, meta.saver_def.version = names[saver.restore], _V2
    for handle, restore, read in saver.variables:
        variable = message_class("VariableDef")(
            variable_name=f"{names[handle]}:0",
            initializer_name=names[restore],
            snapshot_name=f"{names[read]}:0",
            is_resource=True,
        )
        meta.collection_def["variables"].bytes_list.value.append(variable.SerializeToString())


def _copy_assets(module: Module, folder: Path) -> dict[Op, str]:
    """Copy the assets. Return each one's file name, by the constant that a loader feeds with its full path."""
    source, body = module.attached(SavedModelExtras), module.main.body
    if not (home := source.folder):
        return {}
    assets = name_assets_by_file(module)
    for filename in dict.fromkeys(source.assets.values()):
        _copy(Path("assets", filename), Path(home), folder)
        if filename not in assets.values():
            with Builder(body, body.first, Origin("Const", "asset")):
                assets[tf_op("Const", dtype=string, value=np.array(os.fsencode(filename), object))] = filename
    for path in sorted(Path(home, "assets.extra").rglob("*")):  # such as TF Serving's requests for warming up
        if not path.is_dir():
            _copy(path.relative_to(home), Path(home), folder)
    return assets


def _copy(name: Path, home: Path, folder: Path) -> None:
    if not (home / name).is_file() or not (home / name).resolve().is_relative_to(home.resolve()):
        raise BadInput(f"the asset {str(name)!r} is missing, or is a link that leads out of the model's folder")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(home / name, folder / name)
