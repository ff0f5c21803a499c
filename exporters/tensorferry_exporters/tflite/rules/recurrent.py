"""LiteRT's sequence LSTM."""

from __future__ import annotations

from tensorferry import ops as core
from tensorferry.ir import Op, Value, Variable, build
from tensorferry.ir.types import f32
from tensorferry.rewrite.constraints import splat_equal
from tensorferry.rewrite.translator import result_type, translator
from tensorferry_exporters.tflite.table import emits, operator

_ACTIVATIONS = {("sigmoid", "tanh", "tanh"): "TANH", ("sigmoid", "relu", "relu"): "RELU"}
_GATES = (0, 2, 3, 1)  # LiteRT's order is input, forget, cell and output


def _fits_the_kernel(op: Op) -> bool:
    """It keeps its state in variable tensors. Those cannot safely grow with an open batch, or be read after it."""
    x, *weights, h, c = op.operands[:6]
    is_plain = len(op.operands) == 6 and x.element is f32 and op.attrs["activations"] in _ACTIVATIONS
    has_constants = all(each.constant is not None for each in weights) and all(map(splat_equal(0), (h, c)))
    return is_plain and has_constants and not op.results[2].users and op.block is not None and not op.block.parent


def _cleared_variable(zeros: Value) -> Value:
    """LiteRT would carry the state over from the call before, so an op of the model sets it to zero each time."""
    variables = translator().module.variables
    name = f"lstm/state_{len(variables)}"
    variables[name] = Variable(zeros.type, zeros.constant)
    build("tfl.write_state", operator("ZEROS_LIKE", [zeros], [zeros.type]).results, (), {"name": name})
    return build("tfl.read_state", (), [zeros.type], {"name": name}).result


def _by_gate(stacked: Value) -> list[Value]:
    gates = core.split(stacked, axis=0, sizes=(int(stacked.shape[0]) // 4,) * 4)
    return [gates[at] for at in _GATES]


@emits("core.lstm", where=[_fits_the_kernel], expands=True)
def lstm(
    x: Value,
    weights: Value,
    recurrent: Value,
    bias: Value,
    *first: Value,
    activations: tuple[str, str, str],
    reverse: bool,
) -> list[Value]:
    flipped, states = (0,) if reverse else (), list(map(_cleared_variable, first))
    peepholes, projection, norms = [None] * 3, [None] * 2, [None] * 4
    matrices = *_by_gate(weights), *_by_gate(recurrent)
    outputs, *last = operator(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [core.reverse(x, axes=flipped), *matrices, *peepholes, *_by_gate(bias), *projection, *states, *norms],
        [result_type(), *(state.type for state in states)],
        fused_activation_function=_ACTIVATIONS[activations],
        time_major=True,
    ).results
    for state, value in zip(states, last):
        build("tfl.write_state", [value], (), dict(state.op.attrs if state.op else {}))
    final = core.squeeze(core.narrow(outputs, 0, x.shape[0] - 1, 1), axes=(0,))
    return [core.reverse(outputs, axes=flipped), final, first[1]]  # nothing reads the last cell state
