"""A script that reads StableHLO bytecode from its input and prints the functions in MLIR's generic syntax.

Its arguments are the folder that holds jaxlib, and the bytes of memory that it may take. If the bytecode cannot be
read, it prints the newest version that jaxlib knows, and fails.
"""

from __future__ import annotations

import os
import sys


def _limit_memory(most: int) -> None:
    if sys.platform == "linux":
        import resource

        inherited = resource.getrlimit(resource.RLIMIT_DATA)[0]
        resource.setrlimit(resource.RLIMIT_DATA, (most if inherited < 0 else min(most, inherited),) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main(folder: str, most_memory: str) -> int:
    _limit_memory(int(most_memory))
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
            print(_stablehlo.get_current_version(), flush=True)
            return 2
        for op in module.body.operations:
            if op.operation.name == "func.func":
                text = op.get_asm(binary=True, print_generic_op_form=True, use_local_scope=True, assume_verified=True)
                sys.stdout.buffer.write(text)
        sys.stdout.flush()
        return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # taking the module and the library apart would only cost time
