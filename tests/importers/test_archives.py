"""Models in archives."""

import gzip
import io
import os
import random
import shutil
import tarfile
import tempfile
import zipfile

import pytest

import tensorferry
from tensorferry import archives
from tensorferry.errors import BadInput
from tests.support.command import MODELS, command

LITE = (MODELS / "digits_int8.tflite").read_bytes()
GRAPH = b'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Nothing may be left in the temporary folder, however the call ends."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not os.listdir(folder)


def zipped(files, start=b"", method=zipfile.ZIP_DEFLATED):
    (buffer := io.BytesIO()).write(start)
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def tarred(files):
    """A value that is text is the target of a link."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_converts_as_its_folder_does(kind, tmp_path):
    archive = shutil.make_archive(tmp_path / "model", kind, MODELS, "digits")
    result = tensorferry.convert(model=archive, to="onnx", verify=False)
    assert result.source == f"{archive}/digits"
    assert result.data == tensorferry.convert(MODELS / "digits", to="onnx", verify=False).data


def test_every_command_takes_one(tmp_path):
    (path := tmp_path / "m.zip").write_bytes(zipped({"__MACOSX/._m.tflite": b"\0", "d\\m.tflite": LITE, "README": b""}))
    assert "passed" in command("convert", path, "-o", tmp_path / "m.mlir").stdout
    assert "passed" in command("verify", path, tmp_path / "m.mlir").stdout
    for name in "inspect", "run":
        assert command(name, path).stdout.startswith(f"{path}/d/m.tflite")
    assert "tfl.CONV_2D" in command("opt", path).stdout
    assert "overwrite the input" in command("convert", path, "-o", path, "--to", "onnx", code=2).stderr


def test_a_compressed_file_in_memory():
    assert tensorferry.inspect(gzip.compress(LITE)).format == "tflite"


def test_several_models_are_listed_by_paths_that_work(tmp_path):
    inner = zipped({"hand.tflite": LITE}, b"\0\0")
    (path := tmp_path / "m.task").write_bytes(zipped({"face.tflite": LITE, "hands.task": inner}, b"\0\0"))
    with pytest.raises(BadInput, match="several models") as caught:
        tensorferry.inspect(path)
    listed = caught.value.hint.partition(": ")[2].split(", ")
    assert listed == [f"{path}/face.tflite", f"{path}/hands.task/hand.tflite"]
    assert [tensorferry.inspect(each).source for each in listed] == listed
    with pytest.raises(BadInput, match=r"m\.task/other\.tflite does not exist"):
        tensorferry.inspect(path / "other.tflite")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_no_path_leads_out(pack, tmp_path):
    with pytest.raises(BadInput, match="leads out"):
        tensorferry.inspect(pack({"../../../out.pb": GRAPH}))
    assert tensorferry.inspect(pack({f"{tmp_path}/out.pb": GRAPH})).format == "graphdef"
    assert not (tmp_path / "out.pb").exists()


def test_links_are_not_made(tmp_path):
    files = {"up": str(tmp_path), "up/out.pb": GRAPH, "other.pb": str(MODELS / "digits.pb")}
    assert tensorferry.inspect(tarred(files)).source.endswith("up/out.pb")
    assert not (tmp_path / "out.pb").exists()


@pytest.mark.parametrize(
    "pack", [zipped, lambda files: gzip.compress(tarred(files)), lambda files: gzip.compress(files["a"])]
)
def test_the_size_is_limited(pack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_SLACK", 1000)
    with pytest.raises(BadInput, match="past the limit"):
        tensorferry.inspect(pack({"a": bytes(1 << 20)}))


def test_the_number_of_files_is_limited(monkeypatch):
    monkeypatch.setattr(archives, "MAX_ARCHIVE_FILES", 2)
    with pytest.raises(BadInput, match="limit of 2 files"):
        tensorferry.inspect(zipped(dict.fromkeys("abc", b"")))


FILES = {"a/m.pbtxt": GRAPH, "a/" + "long" * 30: b"notes"}
PACKED = {
    "zip": zipped(FILES),
    "bundle": zipped({"inner.task": zipped(FILES, b"\0\0", zipfile.ZIP_STORED)}, b"\0\0", zipfile.ZIP_STORED),
    "tar": tarred(FILES)[:3072],
    "tar.gz": gzip.compress(tarred(FILES), mtime=0),
}


@pytest.mark.parametrize("data", PACKED.values(), ids=PACKED)
def test_damage_gets_a_clear_error(data):
    rng, refused = random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
        for _ in range(rng.randrange(1, 4) if damaged else 0):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 255, rng.randrange(256)])
        try:
            tensorferry.opt(bytes(damaged))
        except BadInput:
            refused += 1
    assert refused > 15


def test_a_plain_tar_may_start_like_a_compressed_file():
    assert tensorferry.inspect(tarred({"BZ.tflite": LITE})).format == "tflite"
