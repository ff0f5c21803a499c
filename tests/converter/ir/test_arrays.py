import numpy as np
import pytest

from tensorferry.ir.arrays import chunks

LARGE = np.arange(3 * 3 * 400 * 300, dtype=np.float32).reshape(3, 3, 400, 300)
VIEWS = {
    "whole": LARGE,
    "transposed": LARGE.transpose(3, 2, 0, 1),
    "rows larger than a chunk": LARGE.transpose(1, 3, 0, 2),
    "repeated": np.broadcast_to(LARGE[0, 0, 0], (5000, 300)),
    "small": LARGE[0, 0, :2].T,
}


@pytest.mark.parametrize("array", VIEWS.values(), ids=VIEWS)
def test_chunks_are_the_bytes_in_order(array):
    parts = list(chunks(array))
    assert b"".join(parts) == array.tobytes()
    assert max(map(len, parts)) <= 1 << 19
