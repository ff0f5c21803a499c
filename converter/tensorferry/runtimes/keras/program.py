"""A Keras model as a runtime's program. It is called eagerly, so the check does not depend on the trace."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorferry.errors import BadInput, TensorferryError
from tensorferry.runtimes.keras import tracing
from tensorferry.runtimes.keras.loading import load_model
from tensorferry.runtimes.keras.records import Loading, Traced
from tensorferry.runtimes.keras.tracing import tf
from tensorferry.runtimes.program import Answer, Call, Facts, Opening, Program, Rejected, gist


class _Loaded(NamedTuple):
    call: tracing.Call
    traced: Traced
    states: list[tuple[Any, Any]]  # each variable that is no weight, and the value that it has in the file


@lru_cache(maxsize=1)
def _loaded(model: str | bytes, plugins: tuple[str, ...], trust: bool) -> _Loaded:
    """The check comes right after the conversion, and does not wait for Keras a second time."""
    loaded = load_model(model, plugins, trust)
    try:
        call = tracing.Call(loaded)
        traced, variables = tracing.trace(call, has_own_code=bool(plugins) or trust)
    except (TensorferryError, MemoryError):
        raise
    except Exception as error:
        raise BadInput(f"is loaded by Keras, but cannot be called: {gist(error)}") from None
    return _Loaded(call, traced, [(each, each.read_value()) for each in variables if not each.trainable])


def open_program(opening: Opening) -> Program:
    """Keras can neither feed nor fetch an inner tensor. For that, the check opens the traced graph here."""
    if isinstance(opening.details, Loading):
        return KerasProgram(opening, opening.details)
    from tensorferry.runtimes.tensorflow.programs import TensorFlowProgram

    return TensorFlowProgram(opening)


class KerasProgram(Program):
    def __init__(self, opening: Opening, loading: Loading) -> None:
        if not loading.is_reused:
            _loaded.cache_clear()
        self._call, self._traced, self._states = _loaded(opening.model, tuple(loading.plugins), opening.trust)
        self._opening = opening
        self.facts = Facts(
            stateful=any(getattr(each, "stateful", False) for each in self._call.model._flatten_layers())
        )

    def traced(self) -> Traced:
        return self._traced

    def run(self, calls: Sequence[Call], watch: Sequence[str] = ()) -> list[Answer]:
        for variable, first in self._states:
            variable.assign(first)
        fed = [each.name for each in self._opening.inputs or ()]
        order = [fed.index(tensor.removesuffix(":0")) for tensor in self._traced.inputs.values()]
        keys = {tensor.removesuffix(":0"): key for key, tensor in self._traced.outputs.items()}
        answers = []
        for call in calls:
            try:
                outputs = self._call(*(tf.constant(call.inputs[at]) for at in order))
            except tf.errors.ResourceExhaustedError as error:
                raise MemoryError from error
            except (tf.errors.InvalidArgumentError, ValueError) as error:
                raise Rejected(f"Keras refuses it: {gist(error)}") from None
            fetched = (outputs[keys[name]] for name in self._opening.outputs)
            answers.append(Answer([np.asarray(each.numpy(), each.dtype.as_numpy_dtype) for each in fetched], {}))
        return answers
