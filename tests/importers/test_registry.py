"""Telling formats apart by content."""

import pytest

from nnc.errors import Error
from nnc.importers import Boundary, import_model
from tests.support.environment import shared
from tests.support.onnx_models import parse

ONNX = parse("g (float x) => (y) { y = Neg(x) }").SerializeToString()
# A version and one embedded message, as a TensorFlow SavedModel starts.
OTHER_PROTOBUF = b"\x08\x01\x12\x02\x08\x01"


def test_the_content_decides_and_not_the_name(tmp_path):
    (tmp_path / "a.tflite").write_bytes(ONNX)
    assert import_model(tmp_path / "a.tflite", Boundary()).source.format == "onnx"
    (tmp_path / "b.onnx").write_bytes(next(shared("corpus/tflite/tflm_hello_world_fp32").glob("*.tflite")).read_bytes())
    assert import_model(tmp_path / "b.onnx", Boundary()).source.format == "tflite"


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (b"", None, "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", None, "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", None, "is a web page"),
        (b"\xff" * 64, None, "not in a format that nnc recognises"),
        (OTHER_PROTOBUF, None, "not in a format that nnc recognises"),
        (OTHER_PROTOBUF, "onnx", "holds no ONNX graph"),
        (ONNX[: len(ONNX) // 2], None, "damaged or cut short"),
        (ONNX, "onxx", "did you mean 'onnx'"),
    ],
)
def test_a_file_that_is_no_model_is_explained(content, format, message, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(Error, match=message):
        import_model(tmp_path / "model", Boundary(), format=format)


def test_a_path_that_is_no_file_is_explained(tmp_path):
    with pytest.raises(Error, match="does not exist"):
        import_model(tmp_path / "absent", Boundary())
    with pytest.raises(Error, match="is a folder"):
        import_model(tmp_path, Boundary())
    with pytest.raises(Error, match="cannot read"):
        import_model(tmp_path, Boundary(), format="onnx")
