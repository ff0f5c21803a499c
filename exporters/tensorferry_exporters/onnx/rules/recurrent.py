"""Recurrent layers. ONNX has an axis for the direction, which is always of size 1 here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorferry.ir import Op
from tensorferry.ir.types import f32
from tensorferry.ops.recurrent import is_zero
from tensorferry.rewrite.translator import source_op
from tensorferry_exporters.onnx.layout import View
from tensorferry_exporters.onnx.nodes import constant, nodes
from tensorferry_exporters.onnx.table import legalizes

_ACTIVATIONS = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "unit_clamp": "HardSigmoid"}


def _has_kernel(op: Op) -> bool:
    biases = [operand for operand in op.operands if operand.rank == 1 and operand.element.is_float]
    return op.result.element is f32 and all(bias.constant is not None for bias in biases)


def _layer(kind: str, operands: Sequence[View], activations: Sequence[str], reverse: bool, **attrs: Any) -> list[View]:
    x, weights, recurrent, *rest = zip(operands, source_op().operands)
    biases = [old.constant for _, old in rest if old.rank == 1 and old.element.is_float and old.constant is not None]
    both = np.concatenate([biases[0], biases[1] if biases[1:] else np.zeros_like(biases[0])])
    states = [None if is_zero(old) else new.laid((None, 0, 1)) for new, old in rest if old.rank == 2]
    if clamps := activations.count("unit_clamp"):
        attrs |= {"activation_alpha": (1.0,) * clamps, "activation_beta": (0.0,) * clamps}
    outputs, *last = nodes(
        kind,
        x[0],
        *(matrix.laid((None, 0, 1)) for matrix, _ in (weights, recurrent)),
        constant(both[None]),
        next((new for new, old in rest if old.element.is_integer), None),
        *states,
        gives=[None] * (1 + len(states)),
        activations=tuple(_ACTIVATIONS[name] for name in activations),
        direction="reverse" if reverse else "forward",
        hidden_size=int(recurrent[0].shape[1]),
        **attrs,
    )
    return [View(outputs, (0, None, 1, 2)), *(View(state, (None, 0, 1)) for state in last)]


@legalizes("core.rnn", where=[_has_kernel])
def rnn(*operands: View, activations: tuple[str, ...], reverse: bool) -> list[View]:
    return _layer("RNN", operands, activations, reverse)


@legalizes("core.lstm", where=[_has_kernel])
def lstm(*operands: View, activations: tuple[str, ...], reverse: bool) -> list[View]:
    return _layer("LSTM", operands, activations, reverse)


@legalizes("core.gru", where=[_has_kernel])
def gru(*operands: View, activations: tuple[str, ...], reset_after: bool, reverse: bool) -> list[View]:
    return _layer("GRU", operands, activations, reverse, linear_before_reset=int(reset_after))
