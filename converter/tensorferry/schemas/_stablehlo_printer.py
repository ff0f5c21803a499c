"""A script that reads StableHLO bytecode from its input and prints the functions in MLIR's generic syntax.

Before that text come the bytes of large constants, and a zero byte.

Its arguments are the folder that holds jaxlib, and the bytes of memory and the seconds of CPU that it may take. If the
bytecode cannot be read, it prints the newest version that jaxlib knows, and fails.
"""

from __future__ import annotations

import os
import sys
from typing import Any

_PLAIN_TYPES = ("f16", "f32", "f64", "i8", "ui8", "i32", "i64")
_MOST_PRINTED = 4096  # entries of a constant


def _limit(memory: int, seconds: int) -> None:
    if sys.platform == "linux":
        import resource

        for kind, most in (resource.RLIMIT_DATA, memory), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_CORE, 0):
            inherited = resource.getrlimit(kind)[0]
            resource.setrlimit(kind, (most if inherited < 0 else min(most, inherited),) * 2)


def _write_weights(module: Any, ir: Any) -> None:
    """Write each large constant as it lies in memory, and leave only its offset in the op. As text it is slow."""
    offset = 0
    for function in module.body.operations:
        for op in (op for region in function.regions for block in region for op in block.operations):
            if op.operation.name == "stablehlo.constant" and str(op.result.type.element_type) in _PLAIN_TYPES:
                if not (value := op.attributes["value"]).is_splat and len(value) > _MOST_PRINTED:
                    op.attributes["offset"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), offset)
                    offset += sys.stdout.buffer.write(memoryview(value))
                    offset += sys.stdout.buffer.write(bytes(-offset % 16))
                    del op.attributes["value"]
    sys.stdout.buffer.write(b"\0")


def main(folder: str, memory: str, seconds: str) -> int:
    _limit(int(memory), int(seconds))
    sys.path.append(folder)
    sys.modules["numpy"] = None  # type: ignore[assignment]  # MLIR does without it, and then starts twice as fast
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _sdy, _stablehlo

    with ir.Context() as context:
        context.enable_multithreading(False)
        _sdy.register_dialect(context)  # JAX notes in this dialect how tensors are spread over devices
        try:
            module = _stablehlo.deserialize_portable_artifact(context, sys.stdin.buffer.read())
        except ValueError:
            print("\0" + _stablehlo.get_current_version(), flush=True)
            return 2
        _write_weights(module, ir)
        for op in module.body.operations:
            if op.operation.name == "func.func":
                text = op.get_asm(binary=True, print_generic_op_form=True, use_local_scope=True, assume_verified=True)
                sys.stdout.buffer.write(text)
        sys.stdout.flush()
        return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # taking the module and the library apart would only cost time
