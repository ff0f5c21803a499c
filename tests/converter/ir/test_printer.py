import numpy as np
import pytest

from tensorferry import ops as core
from tensorferry.errors import BadInput
from tensorferry.ir import NAME, Block, Builder, Function, Module, build, types
from tensorferry.ir.arrays import chunks
from tensorferry.ir.parser import parse_module
from tensorferry.ir.printer import module_text
from tensorferry.ir.verifier import verify_module

ARRAYS = {
    "special floats": (np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-45, 1e30]), None),
    "zeros of both signs": (np.float32([0.0, -0.0, 0.0]), None),
    "hex, transposed": (np.arange(60, dtype=np.float32).reshape(3, 20).T, None),
    "float16": (np.float16([0.1, 65504]), None),
    "float64": (np.float64([0.1, 1e300]), None),
    "many bools": (np.arange(40) % 3 == 0, None),
    "int48": (np.arange(-10, 10) * 2**43, types.i48),
    "int4": (np.int8(np.arange(32) % 16 - 8), types.i4),
    "complex": (np.complex64([1 + 2j, -0.5j]), None),
    "strings": (np.array([b'"\\\n', b"\xff"], object), None),
    "a string that looks like hexadecimal data": (np.array(b"0x41", object), None),
    "one string that ends in a zero byte": (np.array([b"a\0", b"a\0"], object), None),
    "empty": (np.zeros((2, 0), np.int32), None),
}


def returning(array, element=None, name="out"):
    with Builder(block := Block()):
        build("func.return", [core.const(array, element)])
    return Module([Function("main", block, result_attrs=[{NAME: name}])])


@pytest.mark.parametrize(("array", "element"), ARRAYS.values(), ids=ARRAYS)
def test_a_constant_is_read_back_bit_for_bit(array, element):
    (read,) = parse_module(module_text(returning(array, element))).main.body.results
    assert (read.constant.dtype, read.shape) == (array.dtype, array.shape)
    assert (
        read.constant.tolist() == array.tolist()
        if array.dtype.hasobject
        else read.constant.tobytes() == array.tobytes()
    )


def test_a_splat_stays_one_number():
    assert len(module_text(returning(np.broadcast_to(np.float32(0.5), (1 << 20, 1 << 20))))) < 400


def test_any_name_stays_text():
    name = 'a"}) : \\ \n\x1b[2J 模型 \udcff'
    text = module_text(returning(np.int32(1), name=name))
    assert text.replace("\n", "").isprintable() and text.isascii()
    assert parse_module(text).main.outputs[0][0] == name


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 0, 1, 2), (3, 2, 0, 1), (1, 2, 3, 0)])
def test_chunks_are_the_array_in_row_major_order(order):
    array = np.arange(3 * 3 * 300 * 500, dtype=np.int32).reshape(3, 3, 300, 500).transpose(order)
    assert b"".join(chunk.tobytes() for chunk in chunks(array)) == array.tobytes()


def test_the_verifier_finds_a_use_before_its_definition():
    module = returning(np.int32(1))
    body = module.main.body
    with Builder(body, body.first):
        build("core.neg", body.results, [body.results[0].type])
    with pytest.raises(BadInput, match="not defined before"):
        verify_module(module)
