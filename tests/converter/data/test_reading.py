"""What --data takes."""

import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from tensorferry import BadInput
from tensorferry.data import read_samples
from tensorferry.data.arrays import save_arrays
from tensorferry.ir import Quantization
from tensorferry.ir.types import element_of, f32, i8, i32, i64, string, u8
from tensorferry.runtimes.program import TensorSpec
from tests.support.command import MODELS, command

X, IDS = TensorSpec("x:0", f32, (1, 3)), TensorSpec("ids", i32, (None,))
ROWS = np.float32([[1, 2.5, -3], [4, 5, 6e-3]])


def stacked(data, input=X, pixels=None):
    return np.concatenate([x for (x,) in read_samples(data, [input], pixels)])


@pytest.mark.parametrize(("shape", "count"), [((1, 3), 1), ((3,), 1), ((5, 3), 5), ((5, 1, 3), 5)])
def test_an_array_may_hold_several_samples(shape, count):
    samples = read_samples(np.ones(shape), [X])
    assert [(x.shape, x.dtype) for (x,) in samples] == [((1, 3), np.float32)] * count


def test_a_folder_is_read_in_the_order_of_its_names(tmp_path):
    np.savez(tmp_path / "b.npz", ids=[2.0], x=np.ones((1, 3)))
    np.savez(tmp_path / "a.npz", np.ones((1, 3)), [1])
    (tmp_path / "labels.txt").write_text("cat")
    assert [ids.tolist() for _, ids in read_samples(tmp_path, [X, IDS])] == [[1], [2]]


BAD_DATA = {
    "no array for the input 'ids'": {"x": np.ones((1, 3))},
    "one of its arrays: x .1,3., idz": {"x": np.ones((1, 3)), "idz": [1]},
    r"gives it the shape \[4\]": {"x": np.ones(4), "ids": [1]},
    "cannot hold the float64 values": {"x": np.ones((1, 3)), "ids": [0.5]},
    "cannot hold the int64 values": {"x": np.ones((1, 3)), "ids": [1 << 40]},
    "different numbers of samples": {"x": np.ones((2, 3)), "ids": np.ones((3, 1))},
    "has 2 inputs": np.ones(3),
    "no samples": [],
    "float32, which cannot hold the float64": {"x": np.full((1, 3), 1e300), "ids": [1]},
    "cannot hold the complex128 values": {"x": np.full((1, 3), 1j), "ids": [1]},
}


@pytest.mark.parametrize(("words", "data"), BAD_DATA.items(), ids=BAD_DATA)
def test_data_that_does_not_fit_is_refused(words, data):
    with pytest.raises(BadInput, match=words):
        list(read_samples(data, [X, IDS]))


def test_files_that_are_no_plain_arrays_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}, {}]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(np.ones(3)))
    (tmp_path / "empty.npz").touch()
    np.savez(short := tmp_path / "short.npz", x=np.ones(3))
    short.write_bytes(short.read_bytes()[:99])
    for path in (*tmp_path.iterdir(), tmp_path / "missing.npy"):
        with pytest.raises(BadInput, match=path.name):
            read_samples(path, [X])


def test_saved_arrays_are_read_back_under_any_name(tmp_path):
    save_arrays(tmp_path / "a.npz", {"file": np.array([b"ab", b""], object), "a/b;c:1": np.int32([1])})
    ((words, ids),) = read_samples(tmp_path / "a.npz", [TensorSpec("file", string, None), IDS._replace(name="a/b;c:1")])
    assert (words.tolist(), ids.tolist()) == ([b"ab", b""], [1])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_labels_beside_the_inputs_are_passed_over(save, order, tmp_path):
    save(path := tmp_path / "a.npz", labels=[0, 1], names=np.array([{}]), features=np.array(ROWS, ">f8", order=order))
    np.testing.assert_array_equal(stacked(path), ROWS)
    save(path, train=ROWS, test=ROWS)
    with pytest.raises(BadInput, match=r"train \[2,3\], test"):
        stacked(path)


def test_floats_for_a_quantized_input_are_real_values():
    input = TensorSpec("x", i8, (1, 3), Quantization((0.5,), (10,)))
    assert stacked(np.float32([0.25, -0.25, 99]), input).tolist() == [[11, 9, 127]]
    assert stacked(np.int64([1, 2, 3]), input).tolist() == [[1, 2, 3]]
    with pytest.raises(BadInput, match="lies outside"):
        stacked(np.float32([100, 200, 3]), input)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_memory_does_not_grow_with_the_samples(save, tmp_path):
    save(tmp_path / "many", np.zeros((400, 10_000), np.float32))
    tracemalloc.start()
    count = sum(1 for _ in read_samples(tmp_path, [X._replace(shape=(1, 10_000))]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 400 and peak < 1 << 20


TABLES = {
    "plain": "1,2.5,-3\n4,5,6e-3",
    "as a spreadsheet saves it": '\ufeffa;b;c\r\n"1";2.5; -3\r\n;;\r\n4;5;0.006\r\n\r\n',
    "with labels": "a\tb\tLabel\tc\n1\t2.5\tcat\t-3\n4\t5\tdog\t.006\n",
    "as pandas saves it": ",0,1,2\n0,1,2.5,-3\n1,4,5,0.006\n",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_a_table_has_one_sample_in_each_row(text, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(stacked(path), ROWS)


def test_columns_are_found_by_the_names_of_the_inputs(tmp_path):
    (path := tmp_path / "a.csv").write_text(f'city,price,id\n"Rome, Italy",3,{2**60 + 1}\n')
    ((number, city),) = read_samples(path, [TensorSpec("id", i64, (None, 1)), TensorSpec("city", string, (None,))])
    assert (number.tolist(), city.tolist()) == ([[2**60 + 1]], [b"Rome, Italy"])


BAD_TABLES = {
    "has 4 columns, but the model takes 3": b"1,2,3,0",
    "line 2 .* has '2,5' for a number": b"1;2;3\n1;2,5;3",
    "line 1 .* an empty cell": b"1,,3",
    "line 3 .* has 2 columns": b"1,2,3\n\n1,2",
    "UTF-8": "1,2,3".encode("utf-16"),
    "no samples": b"a,b,c",
}


@pytest.mark.parametrize(("words", "content"), BAD_TABLES.items(), ids=BAD_TABLES)
def test_a_table_that_does_not_fit_is_refused(words, content, tmp_path):
    (path := tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        stacked(path)


@pytest.fixture
def photos(tmp_path):
    """One image, whose middle is orange."""
    (tmp_path / "cats").mkdir()
    (tmp_path / "labels.csv").write_text("cat")
    (tmp_path / "cats/._a.png").write_text("what macOS leaves")
    image = Image.new("RGB", (40, 10))
    image.paste((255, 51, 0), (10, 0, 30, 10))
    image.save(tmp_path / "cats/a.PNG")
    return tmp_path


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        ("0,1", [1, 0.2, 0]),
        ("-1,1", [1, -0.6, -1]),
        ("55,1,0/100", [2, 0.5, 0]),
        ("bgr:0,255", [0, 51, 255]),
        ("imagenet", [(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, -0.406 / 0.225]),
    ],
)
def test_images_are_cut_to_size_and_scaled(photos, pixels, expected):
    wanted = np.broadcast_to(expected, (1, 5, 6, 3))
    np.testing.assert_allclose(stacked(photos, X._replace(shape=(None, 5, 6, 3)), pixels), wanted, 1e-6)
    np.testing.assert_allclose(stacked(photos, X._replace(shape=(1, 3, 5, 6)), pixels), np.moveaxis(wanted, 3, 1), 1e-6)


def test_only_a_uint8_input_takes_pixels_as_they_are(photos):
    assert stacked(photos, TensorSpec("x", u8, (1, 2, 2, 3)))[0, 0, 0].tolist() == [255, 51, 0]
    assert "--pixels 0,1" in command("run", MODELS / "digits_int8.tflite", "--data", photos, code=2).stderr
    assert "1 sample" in command("run", MODELS / "digits_int8.tflite", "--data", photos, "--pixels", "0,1").stdout
    for pixels in "1", "1,1", "0/0", "1,2/3", "nan,1", "torch":
        with pytest.raises(BadInput, match="cannot read --pixels"):
            stacked(photos, X._replace(shape=(1, 2, 2, 3)), pixels)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.csv", "a.png", "a.jpg"])
def test_a_damaged_file_is_read_or_refused(name, tmp_path):
    rng, path, is_image = np.random.default_rng(0), tmp_path / name, name[-1] == "g"
    writers = {"a.npy": np.save, "a.npz": np.savez_compressed, "a.csv": lambda *both: np.savetxt(*both, delimiter=",")}
    Image.new("RGB", (8, 8), "red").save(path) if is_image else writers[name](path, ROWS)
    whole, refused = np.fromfile(path, np.uint8), 0
    for _ in range(200):
        damaged = whole[: rng.integers(1, len(whole)) if rng.random() < 0.2 else None].copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.integers(256, size=2)
        damaged.tofile(path)
        try:
            stacked(path, TensorSpec("x", u8, (1, 4, 4, 3)) if is_image else X)
        except BadInput:
            refused += 1
    assert refused > 40


@pytest.mark.parametrize("shape", [(None, 784), (1, 784), (1, None)])
def test_an_image_is_not_stretched_over_a_flat_input(photos, shape):
    with pytest.raises(BadInput, match="not the shape of one image"):
        stacked(photos, X._replace(shape=shape), "0,1")


@pytest.mark.parametrize(("channels", "expected"), [(4, [0, 51, 255, 255]), (1, [106])])
def test_blue_first_moves_only_the_colours(photos, channels, expected):
    assert stacked(photos, X._replace(shape=(1, 2, 2, channels)), "bgr:0,255")[0, 0, 0].tolist() == expected


def test_float_pixels_are_not_rounded_to_black(tmp_path):
    Image.fromarray(np.full((4, 4), 0.6, "f")).save(path := tmp_path / "a.tif")
    with pytest.raises(BadInput, match="its pixels are floats"):
        stacked(path, X._replace(shape=(1, 2, 2, 1)), "0,1")


def test_a_first_row_of_booleans_is_a_sample(tmp_path):
    (path := tmp_path / "a.csv").write_text("true,False\nfalse,true\n")
    assert stacked(path, TensorSpec("x", element_of(np.dtype(bool)), (1, 2))).tolist() == [[True, False], [False, True]]


def test_an_array_whose_values_look_like_a_zip_archive_is_read(tmp_path):
    np.save(path := tmp_path / "a.npy", array := np.frombuffer(b"PK\5\6" + bytes(28), np.uint8))
    np.testing.assert_array_equal(stacked(path, TensorSpec("x", u8, (32,))), array)
