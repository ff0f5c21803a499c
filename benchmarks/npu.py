"""Single quantized ops on Arm's NPUs: Vela's estimate of the cycles of our TOSA, over that of the .tflite itself."""

from __future__ import annotations

from collections.abc import Iterator

import tensorferry
from tests.support.draws import Draw
from tests.support.npu_ops import NO_KERNEL, ROWS, model_of
from tests.support.vela import Failed, compiled

COLUMNS = [(dtype, npu) for dtype in ("int8", "int16") for npu in ("ethos-u55", "ethos-u85")]
SHAPES = (1, 24, 24, 32), (1, 7, 7, 96), (1, 40, 30, 8)  # each has a kind of scales of its own: see `Draw`


def _cell(name: str, dtype: str, npu: str) -> str:
    """The least and the greatest ratio. A file of ours that Vela rejects raises `Failed`."""
    ratios = []
    for seed, shape in enumerate(SHAPES):
        data = model_of(ROWS[name](Draw(seed), dtype, shape)).data
        try:
            direct = compiled(data, npu)
        except Failed:
            direct = None
        is_whole = direct is not None and not direct.cpu_ops
        try:
            ours = compiled(tensorferry.convert(data, to="tosa-binary", npu=npu, verify=False).data, npu)
        except tensorferry.CannotConvert:
            return "**only directly**" if is_whole else "neither"
        ratios += [ours.cycles / direct.cycles] if is_whole else []
    if not ratios:
        return "only ours"
    return " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (min(ratios), max(ratios))))


def rows() -> Iterator[list[str]]:
    for name in ROWS:
        yield [name, *("" if name in NO_KERNEL[dtype] else _cell(name, dtype, npu) for dtype, npu in COLUMNS)]
