"""The order of the steps from a float model and its samples to an integer model."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from tensorferry.data import Sample
from tensorferry.ir import Array, Module, Op, SourceTensor, Value
from tensorferry.progress import Counting
from tensorferry.quantizer import kinds
from tensorferry.quantizer.building import set_constant
from tensorferry.quantizer.calibration import Calibration
from tensorferry.quantizer.equalizing import equalize
from tensorferry.quantizer.integers import Plan, to_integers
from tensorferry.quantizer.kinds import LAYERS, WEIGHTS
from tensorferry.quantizer.masks import soften_masks
from tensorferry.quantizer.preparing import split_global_means
from tensorferry.quantizer.ranges import choose_ranges
from tensorferry.quantizer.rounding import Rounded
from tensorferry.quantizer.running import computed, copied
from tensorferry.quantizer.widening import widen
from tensorferry.quantizer.widths import Choice
from tensorferry.quantizer.work import whole_work
from tensorferry.rewrite.blockers import refuse
from tensorferry_exporters.tflite.pruning import prune_tflite

_TRIAL_SAMPLES, _TRIAL_PROBES, _PROBES = 24, 4, 8
# LiteRT's integer kernels for these ops are inexact, and imitating them takes many ops. So for --quantized simulated
# they stay single float ops, between a dequantize and a quantize.
_RESIZES = ("RESIZE_BILINEAR",)
_INTERPOLATED = (*_RESIZES, "EXP", "GELU", "LOG", "LOGISTIC", "RSQRT", "SOFTMAX", "TANH")  # on int16


class Quantizer:
    """It measures a module of float `tfl.*` ops, and can then quantize it with any choice of wide ops.

    First a trial on a few samples shows how to reshape the module, which then computes the same in a form that suits
    integers better. All samples go through that form.
    """

    def __init__(
        self,
        module: Module,
        samples: Iterable[Sample],
        count: int,
        seed: int,
        only_int8: Collection[str],
        counting: Counting,
    ) -> None:
        self.module, body = module, module.main.body
        gap = 1 if kinds.has_state(module) else max(count // _TRIAL_SAMPLES, 1)
        few = list(islice(samples, 0, gap * _TRIAL_SAMPLES, gap))
        soften_masks(module, few)
        trial = Calibration(module, few, len(few), _TRIAL_PROBES, seed, counting)
        plain_work, bounds = whole_work(body, trial.sizes), equalize(body, trial)
        del trial
        split_global_means(body)
        prune_tflite(module)
        _name_all(module)

        seen = Calibration(module, samples, count, _PROBES, seed, counting)
        self.ranges = choose_ranges(body, seen, bounds)
        self._layers = [op for op in seen.layers if seen.inputs[op.operands[WEIGHTS]].rows]
        self._rounded: dict[Value, Rounded] = {}
        self.weight_noise: dict[Op, float] = {}
        saved = 0.0
        for done, op in enumerate(self._layers, 1):
            if (weights := op.operands[WEIGHTS]) not in self._rounded:
                self._rounded[weights] = seen.inputs.pop(weights).rounded()
            energies, rounded = seen.sensitivity.of_channels(op.result), self._rounded[weights]
            self.weight_noise[op] = _noise(energies, rounded.variances)
            saved += max(_noise(energies, rounded.plain_variances) - self.weight_noise[op], 0)
            counting("rounding weights", done, len(self._layers))
        self.choice = Choice(body, seen, self.ranges, self.weight_noise, saved, plain_work, only_int8)

    def quantized(self, wide: Collection[Op], mode: str | None = None) -> Module:
        """`mode` is the target's --quantized, if it has that option."""
        module, twins = copied(self.module)
        ops = dict(zip(self.module.main.body, module.main.body))
        narrow_ranges, wide_ranges = ({twins[value]: own for value, own in each.items()} for each in self.ranges[:2])
        plan = Plan(narrow_ranges, {}, map(ops.__getitem__, wide), wide_ranges, is_for_exact=mode == "exact")
        placed: dict[Value, Value] = {}
        for op in self._layers:
            weights, bias = op.operands[WEIGHTS], kinds.bias_of(op)
            rounded = self._rounded[weights]
            if weights not in placed:
                placed[weights] = set_constant(ops[op], WEIGHTS, rounded.weights)
                plan.scales[placed[weights]] = rounded.scales
            ops[op].set_operand(WEIGHTS, placed[weights])
            set_constant(ops[op], LAYERS[op.kind].bias, (0 if bias is None else bias) - rounded.shift)
        widen(module.main.body, plan)
        if mode == "simulated":
            plan.floats = {op for op in module.main.body if op.kind in (_INTERPOLATED if op in plan.wide else _RESIZES)}
        refuse("the model cannot be quantized", to_integers(module, plan))
        return module


def _noise(energies: Array, variances: Array) -> float:
    """A layer with very many channels has one energy for them all."""
    return float(np.sum(energies * (variances if len(energies) > 1 else variances.mean())))


def _name_all(module: Module) -> None:
    """Give each tensor a name of its own, by which it is found again in the integer model."""
    taken = {name for name, _ in (*module.main.inputs, *module.main.outputs)}
    for at, value in enumerate(computed(module)):
        if value.op is not None:
            name = value.source.name if value.source else value.op.origin.name if value.op.origin else value.op.kind
            value.source = SourceTensor(f"{name};{at}" if name in taken else name)
            taken.add(value.source.name)
