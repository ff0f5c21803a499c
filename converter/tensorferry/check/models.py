"""A model of any format, loaded in its runtime."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from tensorferry.check.options import CheckOptions
from tensorferry.data import Sample
from tensorferry.errors import BadInput, CannotRun
from tensorferry.interface.records import FedTensors, Inlined, Signatures
from tensorferry.ir import Module, Op, Value
from tensorferry.ir.ordering import upstream
from tensorferry.opening import bytes_of
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Answer, Call, TensorSpec
from tensorferry.schemas.tf_records import SavedModelExtras
from tensorferry.schemas.tflite import IN_BLOCKS, LiteTensors


def runtime_for(format: str, options: CheckOptions) -> str:
    if (runtime := options.runtime_of(format)) is None:
        raise CannotRun(f"the format {format!r} has no runtime", "add --no-verify")
    return runtime


def portable(model: Any) -> str | bytes:
    """What a child can open, whatever its working folder is."""
    if isinstance(model, str | os.PathLike):
        return os.path.abspath(model)
    return bytes_of(model)


def tensor_name(value: Value) -> str:
    return value.source.name if value.source else ""


def reads_blocks(op: Op) -> bool:
    """Whether it is a layer whose weights were stored with a scale for each block of a row."""
    return op.name == "tfl.FULLY_CONNECTED" and any(each.op and IN_BLOCKS in each.op.attrs for each in op.operands)


class Model:
    """It is called with the inputs of `module`, and gives that module's outputs. The fixed inputs are fed here."""

    def __init__(self, model: Any, module: Module, options: CheckOptions, closing: ExitStack) -> None:
        self.model, self.module, self.format = portable(model), module, module.format
        self.inputs = [TensorSpec.of(name, value.type) for name, value in module.main.inputs]
        self.fixed = module.attached(FedTensors).fixed
        self.program = closing.enter_context(self._open(options))

    def _open(self, options: CheckOptions) -> Remote:
        module, runtime = self.module, runtime_for(self.format, options)
        inputs = [*map(tensor_name, module.main.body.arguments), *self.fixed]
        outputs = [*map(tensor_name, module.main.body.results)]
        if module.attached(Inlined).calls:
            from tensorferry.check.flattening import as_graphdef, flattened

            self.fixed = {}  # they are constants in this copy
            data, inputs, outputs = as_graphdef(flattened(module))
            return Remote("tensorflow", data, options.trust, None, None, inputs, outputs, asset_paths(module))
        if runtime == "tensorflow":
            tags = module.attached(SavedModelExtras).tags
            return Remote(runtime, self.model, options.trust, signature_name(module), tags, inputs, outputs)
        if runtime == "litert":
            return self._open_lite(inputs, outputs)
        if self.format == "mlir" and not any(op.dialect == "tosa" for op in module.walk()):
            raise CannotRun("IR text of source ops has no runtime", "add --no-verify")
        if self.fixed:
            raise BadInput("--fix is only for TensorFlow and .tflite models")
        return Remote(runtime, self.model)

    def _open_lite(self, inputs: list[str], outputs: list[str]) -> Remote:
        main = self.module.main.body
        needed = upstream([main.terminator])
        for op in self.module.walk():
            if op.dialect == "tf" and (op.block is not main or op in needed or not op.results):
                raise CannotRun(
                    f"LiteRT cannot run Flex ops, such as {op.kind}",
                    "use `verify` to hold the result against the model that the .tflite was made from",
                )
        subgraph, places = self.module.attached(LiteTensors)
        named = {name: index for name, (own, index) in places.items() if own == subgraph}
        ends = ([named[name] for name in side] for side in (inputs, outputs))
        return Remote("litert", self.model, subgraph, *ends, named, any(map(reads_blocks, self.module.walk())))

    @property
    def is_stateful(self) -> bool:
        writes = self.module.walk("tfl.write_state", "tfl.ASSIGN_VARIABLE")
        return self.program.facts.stateful or any(writes)

    def run(self, samples: Sequence[Sample], watch: Sequence[str] = ()) -> list[Answer]:
        return self.program.run([Call([*sample, *self.fixed.values()]) for sample in samples], watch)


def asset_paths(module: Module) -> list[str]:
    """A GraphDef that is made from this SavedModel reads its assets where they are."""
    saved = module.attached(SavedModelExtras)
    return [os.path.join(saved.folder, "assets", name) for name in saved.assets.values()] if saved.folder else []


def signature_name(module: Module) -> str | None:
    chosen = module.attached(Signatures).chosen
    return chosen.name if chosen else None
