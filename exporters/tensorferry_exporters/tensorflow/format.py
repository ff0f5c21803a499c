"""The records of a GraphDef and a SavedModel as targets."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from tensorferry.formats import QUANTIZED, Option, Target

if TYPE_CHECKING:
    from pathlib import Path

    from tensorferry.ir import Module


def _legalize(module: Module, *, device: str | None, quantized: str, has_checkpoint: bool = False) -> None:
    from tensorferry.graph.assets import embed_assets
    from tensorferry.graph.optimize import finish_graph, optimize_graph
    from tensorferry.graph.prune import tf_prune
    from tensorferry.pipeline import is_tensorflow, note_training_mode, to_core
    from tensorferry.rewrite.blockers import is_blocked

    if is_tensorflow(module):
        optimize_graph(module)
        note_training_mode(module)
        if not has_checkpoint:
            embed_assets(module)
    else:
        from tensorferry_exporters.tensorflow.legalize import legalize_tensorflow

        to_core(module, quantized)
        legalize_tensorflow(module)
        tf_prune(module, keep_control_edges=True)
    if not is_blocked(module):
        finish_graph(module, device=device, has_checkpoint=has_checkpoint)


def _write_graph(module: Module, path: Path) -> None:
    from tensorferry_exporters.tensorflow.graphdef import write_graphdef

    with path.open("wb") as file:
        write_graphdef(module, file, as_text=path.suffix.lower() == ".pbtxt")


def _write_as_it_is(module: Module, path: Path) -> None:
    from tensorferry.graph.assets import name_assets_by_file
    from tensorferry.graph.boundary import initialize_on_first_use, name_outputs, spell_out_types

    name_assets_by_file(module)
    spell_out_types(module)
    initialize_on_first_use(module, has_checkpoint=False)
    if module.main.body.results:
        name_outputs(module)
    _write_graph(module, path)


def _write_saved_model(module: Module, path: Path) -> None:
    from tensorferry_exporters.tensorflow.savedmodel import write_savedmodel

    write_savedmodel(module, path)


def _keep_signatures(module: Module) -> bool:
    from tensorferry.graph.signatures import choose_all_signatures

    return choose_all_signatures(module)


_OPTIONS = (Option("device", None, "Place the nodes that have no device, such as on CPU:0.", "DEVICE"), QUANTIZED)
GRAPHDEF = Target(
    "graphdef",
    "a GraphDef",
    "tf",
    (".pb", ".pbtxt"),
    _legalize,
    _write_graph,
    _OPTIONS,
    runtime="tensorflow",
    write_as_it_is=_write_as_it_is,
)
SAVEDMODEL = GRAPHDEF._replace(
    name="savedmodel",
    title="a SavedModel",
    suffixes=(".savedmodel",),
    legalize=partial(_legalize, has_checkpoint=True),
    write=_write_saved_model,
    is_folder=True,
    write_as_it_is=None,
    keep_signatures=_keep_signatures,
)
FORMATS = (GRAPHDEF, SAVEDMODEL)
