"""LiteRT knows a tensor only by its index, so the module that was read from the file has to tell which is which."""

from __future__ import annotations

from typing import NamedTuple

from tensorferry.errors import CannotRun
from tensorferry.ir import Module
from tensorferry.ir.ordering import upstream
from tensorferry.runtimes.program import Opening
from tensorferry.schemas.tflite import LiteTensors


class Places(NamedTuple):
    subgraph: int
    indices: dict[str, int]  # of the subgraph's tensors, by name
    is_stateful: bool
    has_flex_ops: bool


def placed(opening: Opening, module: Module) -> Opening:
    main = module.main.body
    needed = upstream([main.terminator])
    flex = [
        op for op in module.walk() if op.dialect == "tf" and (op.block is not main or op in needed or not op.results)
    ]
    subgraph, places = module.attached(LiteTensors)
    indices = {name: index for name, (own, index) in places.items() if own == subgraph}
    is_stateful = any(module.walk("tfl.write_state", "tfl.ASSIGN_VARIABLE"))
    if flex and is_stateful:
        raise CannotRun(
            f"a model with both state and Flex ops, such as {flex[0].kind}, cannot be run",
            "use `verify` to hold the result against the model that the .tflite was made from",
        )
    return opening._replace(details=Places(subgraph, indices, is_stateful, bool(flex)))
