"""Einstein summation of one or two tensors, as at most one matrix product."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tensorferry.errors import Invalid
from tensorferry.ir import Shape, Value
from tensorferry.ir.sizes import agreed, product, total
from tensorferry.ir.types import i32
from tensorferry.ops.definition import composite
from tensorferry.ops.elementwise import mul
from tensorferry.ops.indexing import gather, iota
from tensorferry.ops.measuring import size_value
from tensorferry.ops.products import matrix_product
from tensorferry.ops.reductions import reduce_sum
from tensorferry.ops.shapes import merged, reshape, transpose

Label = str | int  # the axes of an ellipsis are numbered from its end, which lines them up for broadcasting


class _Term(NamedTuple):
    x: Value
    labels: Sequence[Label]

    def sizes(self, labels: Iterable[Label]) -> Shape:
        return tuple(self.x.shape[self.labels.index(label)] for label in labels)

    def ordered(self, labels: Sequence[Label]) -> Value:
        return transpose(self.x, order=tuple(map(self.labels.index, labels)))


def _labels(subscript: str, rank: int) -> list[Label]:
    head, dots, tail = subscript.partition("...")
    hidden = rank - len(head) - len(tail)
    if hidden < 0 or (hidden and not dots):
        raise Invalid(f"the subscript {subscript!r} does not fit a tensor of rank {rank}")
    return [*head, *range(-hidden, 0), *tail]


def _without_repeats(term: _Term) -> _Term:
    """A label that stands twice takes the diagonal."""
    for label in dict.fromkeys(term.labels):
        if repeats := [axis for axis, each in enumerate(term.labels) if each == label][1:]:
            others = [axis for axis, each in enumerate(term.labels) if each != label]
            own = [term.labels.index(label), *repeats]
            size = agreed(term.x.shape[axis] for axis in own)
            flat = merged(transpose(term.x, order=(*own, *others)), 0, len(own))
            step = total(product([size] * power) for power in range(len(own)))
            diagonal = gather(flat, mul(iota([size]), size_value(step, i32)), axis=0)
            term = _Term(diagonal, [label, *(term.labels[axis] for axis in others)])
    return term


def _summed(term: _Term, needed: Sequence[Label]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in needed)
    return _Term(reduce_sum(term.x, axes=axes), [label for label in term.labels if label in needed])


def _likely_size(sizes: Shape) -> float:
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)


def _contracted(a: _Term, b: _Term, wanted: Sequence[Label]) -> _Term:
    batch = [label for label in wanted if label in a.labels and label in b.labels]
    left = [label for label in a.labels if label not in b.labels]
    right = [label for label in b.labels if label not in a.labels]
    inner = [label for label in a.labels if label not in wanted]
    if _likely_size(b.sizes(right)) > _likely_size(a.sizes(inner)):  # then `a` is cheaper to transpose than the result
        left.sort(key=wanted.index)
    first = reshape(a.ordered(batch + left + inner), (*a.sizes(batch), product(a.sizes(left)), product(a.sizes(inner))))
    second = reshape(
        b.ordered(batch + inner + right), (*b.sizes(batch), product(b.sizes(inner)), product(b.sizes(right)))
    )
    result = matrix_product(first, second) if inner else mul(first, second)
    return _Term(reshape(result, (*result.shape[:-2], *a.sizes(left), *b.sizes(right))), batch + left + right)


@composite
def einsum(*operands: Value, equation: str) -> Value:
    """The equation names the result's axes, each once."""
    subscripts, _, result = equation.partition("->")
    terms = [
        _without_repeats(_Term(x, _labels(subscript, x.rank)))
        for x, subscript in zip(operands, subscripts.split(","), strict=True)
    ]
    hidden = {label for term in terms for label in term.labels if isinstance(label, int)}
    wanted = _labels(result, len(result.replace("...", "")) + len(hidden))
    if len(terms) == 1:
        return _summed(terms[0], wanted).ordered(wanted)
    a, b = terms
    return _contracted(_summed(a, [*wanted, *b.labels]), _summed(b, [*wanted, *a.labels]), wanted).ordered(wanted)
