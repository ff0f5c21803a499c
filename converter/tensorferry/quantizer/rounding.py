"""Rounding a layer's weights by their effect on its output.

The weights of one output are rounded one after the other, and those still to come make up for each error as far as
their inputs are correlated with its input. That is the method known as GPTQ, here within short blocks of inputs, so
that the cost is linear in the layer. What is left of the mean error goes into the bias.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorferry.ir import Array, Op
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS
from tensorferry.quantizer.steps import MOST_WEIGHT, as_rows, from_rows, weight_scales

_BLOCK = 128
# Damping of the covariances: a fixed part, and one that grows when few rows were seen for the size of a block.
_DAMPING, _DOUBT = 0.01, 0.5


class Rounded(NamedTuple):
    weights: Array  # floats, which lie on their steps
    scales: Array
    shift: Array  # what each output gains from the rounding on average, and its bias should lose
    variances: Array  # of the rest of each output's error
    plain_variances: Array  # of the error that the nearest steps would give, with no shift


class Inputs:
    """The mean and the covariance of what one set of weights is multiplied by. Memory does not grow with the rows."""

    def __init__(self, op: Op) -> None:
        weights, self._axis = op.operands[WEIGHTS].constant, LAYERS[op.kind].axis
        assert weights is not None
        self._weights, self.rows = weights, 0
        self._length = weights.size // weights.shape[self._axis]
        self._blocks = -(-self._length // _BLOCK)
        self._block = -(-self._length // self._blocks)
        # The sums are of what is left after an early guess at the mean, or float32 would lose the covariance.
        self._guess: Array = np.zeros(())
        self._sums: Array = np.zeros(())
        self._products: Array = np.zeros(())

    def add(self, patches: Array) -> None:
        """They come as [place, cell of the window, channel]."""
        if not patches.size:
            return
        # The cells of one channel go side by side, since those are the most correlated.
        columns = self._in_blocks(patches.swapaxes(1, 2).reshape(len(patches), -1, self._length).swapaxes(0, 1))
        if not self.rows:
            self._guess = columns.mean(axis=-2, dtype=np.float64).astype(np.float32)
        columns = columns - self._guess[..., None, :]
        self.rows += len(patches)
        self._sums = self._sums + columns.sum(axis=-2, dtype=np.float64)
        self._products = self._products + (columns.swapaxes(-1, -2) @ columns).astype(np.float64)

    def _variances(self) -> Array:
        return np.asarray(np.einsum("...ii->...i", self._products) / self.rows - (self._sums / self.rows) ** 2).clip(0)

    def variances(self, channels: int) -> Array:
        """For each channel of the input, summed over the window."""
        by_input = self._variances().reshape(len(self._sums), -1)[:, : self._length]
        return np.asarray(by_input.reshape(channels, -1).sum(axis=1))

    def _in_blocks(self, rows: Array) -> Array:
        """From [group, row, input] to [group, block, row, input of that block]."""
        if missing := self._blocks * self._block - self._length:
            rows = np.pad(rows, ((0, 0), (0, 0), (0, missing)))
        return np.ascontiguousarray(rows.reshape(*rows.shape[:2], self._blocks, self._block).swapaxes(1, 2))

    def rounded(self) -> Rounded:
        weights, outputs = self._weights, self._weights.shape[self._axis]
        by_channel = np.moveaxis(weights, 3, 1) if weights.ndim == 4 and not self._axis else weights
        rows = as_rows(by_channel, self._axis)
        scales = weight_scales(rows)
        exact = self._in_blocks((rows / scales[:, None]).reshape(len(self._sums), -1, self._length))

        rest, variances = self._sums / self.rows, self._variances()
        means, covariances = self._guess + rest, self._products / self.rows - rest[..., :, None] * rest[..., None, :]
        damping = variances * (_DAMPING + _DOUBT * self._block / self.rows) + 1e-6 * means**2
        damping += 1e-4 * variances.mean(axis=(1, 2), keepdims=True) + 1e-30
        covariances += damping[..., None] * np.eye(self._block)
        integers = _in_turn(exact, covariances)

        def per_output(blocks: Array) -> Array:
            return np.reshape(blocks.sum(axis=(1, 3)), outputs)

        errors = integers - exact
        shift = per_output(errors * means[:, :, None]) * scales
        spread = per_output(errors * (errors @ covariances.astype(np.float32))) * scales.astype(np.float64) ** 2
        powers = (variances + means**2).sum(axis=(1, 2))
        plain = np.repeat(powers, outputs // len(powers)) * scales.astype(np.float64) ** 2 / 12
        rows = integers.swapaxes(1, 2).reshape(outputs, -1)[:, : self._length] * scales[:, None]
        result = from_rows(rows, by_channel.shape, self._axis)
        return Rounded(result if by_channel is weights else np.moveaxis(result, 1, 3), scales, shift, spread, plain)


def _in_turn(exact: Array, covariances: Array) -> Array:
    """Whole numbers near `exact`, which is [group, block, output, input]. The inputs that vary most go first."""
    order = np.argsort(np.einsum("...ii->...i", covariances), axis=-1, kind="stable")
    covariances = np.take_along_axis(np.take_along_axis(covariances, order[..., None], -2), order[..., None, :], -1)
    factor = np.linalg.cholesky(covariances)
    shares = (factor / np.einsum("...ii->...i", factor)[..., None, :]).swapaxes(-1, -2).astype(np.float32, order="C")
    wanted = np.take_along_axis(exact.swapaxes(-1, -2), order[..., None], -2)
    errors = np.zeros(wanted.shape, np.float32)
    for at in reversed(range(order.shape[-1])):
        owed = (shares[..., at : at + 1, at + 1 :] @ errors[..., at + 1 :, :])[..., 0, :]
        errors[..., at, :] = wanted[..., at, :] - np.rint(wanted[..., at, :] + owed).clip(-MOST_WEIGHT, MOST_WEIGHT)
    return np.take_along_axis(np.rint(wanted - errors), np.argsort(order)[..., None], -2).swapaxes(-1, -2)
