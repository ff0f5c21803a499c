"""Running a module of `tfl.*` ops on LiteRT, and looking at any of its tensors."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import NamedTuple

import numpy as np

from tensorferry.data import Sample
from tensorferry.formats import Runtime
from tensorferry.ir import Array, Module, Value
from tensorferry.quantizer.digests import size_of
from tensorferry.runtimes.child import Remote
from tensorferry.runtimes.program import Call
from tensorferry_exporters.tflite.writer import write_tflite

LITERT = Runtime("calibration", "LiteRT", "tensorferry.runtimes.calibration:CalibrationProgram", "ai-edge-litert")
Arrays = dict[Value, Array]
_ROOM = 1 << 24  # entries
_MOST_CHANNELS = 4096  # a longer last axis is time or space, and counts as one channel


def lite_bytes(module: Module) -> bytes:
    write_tflite(module, file := io.BytesIO())
    return file.getvalue()


def copied(module: Module) -> tuple[Module, dict[Value, Value]]:
    """A copy whose `@main` may be changed, and the twin of each of its values."""
    main, twins = module.main, dict[Value, Value]()
    copy = main.with_body(main.body.clone(twins))
    return module.with_functions(copy if each is main else each for each in module.functions.values()), twins


def channels_of(value: Value) -> int:
    """Into how many channels the statistics of a tensor are divided."""
    size = value.type.shape[-1] if value.type.shape else None
    return size if isinstance(size, int) and 0 < size <= _MOST_CHANNELS else 1


def computed(module: Module) -> list[Value]:
    """The inputs of `@main` and all tensors of numbers that it computes."""
    body = module.main.body
    results = (result for op in body if op.name != "tfl.const" for result in op.results)
    return [*body.arguments, *(result for result in results if result.element.bits)]


def room_for(entries: int, fewest: int, most: int) -> int:
    """How many samples with so many entries are held at a time."""
    return min(max(_ROOM // (entries or 1), fewest), most)


class Digest(NamedTuple):
    """What to keep of a tensor. The function is pickled."""

    value: Value
    function: Callable[[Array], Array] = np.array


class Runner:
    """A module loaded in LiteRT. It can return the `offered` tensors whole, or the `digests` of them."""

    def __init__(
        self, module: Module, offered: Sequence[Value], closing: ExitStack, digests: Sequence[Digest] = ()
    ) -> None:
        outputs = [value for value in dict.fromkeys(offered) if value.op]
        copy, twins = copied(module)
        copy.main.body.terminator.set_operands(twins[value] for value in outputs)
        copy.main.result_attrs = [{} for _ in outputs]
        positions = {value: at for at, value in enumerate((*module.main.body.arguments, *outputs))}
        self._sizes = [Digest(value, size_of) for value in offered]
        self._names = {each: str(at) for at, each in enumerate((*digests, *self._sizes, *map(Digest, offered)))}
        named = {name: (positions[value], function) for (value, function), name in self._names.items()}
        self._program = closing.enter_context(Remote(LITERT, lite_bytes(copy), named))

    def run(self, samples: Sequence[Sample], digests: Sequence[Digest]) -> list[dict[Digest, Array]]:
        names = [self._names[each] for each in digests]
        answers = self._program.run([Call(sample) for sample in samples], names)
        return [{each: answer.inner[name] for each, name in zip(digests, names)} for answer in answers]

    def stream(
        self, samples: Iterable[Sample], digests: Sequence[Digest], size: int
    ) -> Iterator[list[dict[Digest, Array]]]:
        """As `run`, in batches of this size. LiteRT works on the next one while the caller works on this."""
        with ThreadPoolExecutor(1) as pool:
            running, left = None, iter(samples)
            while batch := list(islice(left, size)):
                done, running = running, pool.submit(self.run, batch, digests)
                if done:
                    yield done.result()
            if running:
                yield running.result()

    def arrays(self, sample: Sample, values: Iterable[Value]) -> Arrays:
        return self._by_value(sample, list(map(Digest, values)))

    def sizes(self, sample: Sample) -> Arrays:
        return self._by_value(sample, self._sizes)

    def _by_value(self, sample: Sample, digests: Sequence[Digest]) -> Arrays:
        return {each.value: array for each, array in self.run([sample], digests)[0].items()}
