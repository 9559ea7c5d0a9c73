"""Telling formats apart by content."""

import subprocess
import sys

import pytest

from nnc.errors import Error
from nnc.importers import Boundary, import_model
from tests.importers.tflite.writer import floats, model_of
from tests.support.corpus import CORPUS, Recording
from tests.support.environment import shared
from tests.support.onnx_models import parse

ONNX = parse("g (float x) => (y) { y = Neg(x) }").SerializeToString()
# A version and one embedded message, as a TensorFlow SavedModel starts.
OTHER_PROTOBUF = b"\x08\x01\x12\x02\x08\x01"


def test_the_content_decides_and_not_the_name(tmp_path):
    (tmp_path / "a.tflite").write_bytes(ONNX)
    assert import_model(tmp_path / "a.tflite", Boundary()).source.format == "onnx"
    (tmp_path / "b.onnx").write_bytes(model_of("NEG", floats(2)).bytes())
    assert import_model(tmp_path / "b.onnx", Boundary()).source.format == "tflite"


def test_formats_are_told_apart_without_tensorflow():
    expected = {str(shared("topologies/squeezenet_predict_net.pb")): "caffe2"}
    expected[str(shared("topologies/inception_v2_predict_net.pbtxt"))] = "caffe2"
    expected[str(Recording("tensorflow/mlperf_kws_savedmodel").model / "saved_model.pb")] = "tensorflow"
    for case in CORPUS.values():
        family, name = case.name.split("/")
        format = name.partition("_")[0] if family == "pitfalls" else family
        for file in filter(None, (case.model, case.weights)):
            expected[str(file)] = {"tf": "tensorflow"}.get(format, format)
    program = """if True:
        import pathlib, sys
        from nnc.importers.registry import recognise
        print(*(recognise(pathlib.Path(name)) for name in sys.argv[1:]), "tensorflow" in sys.modules)"""
    found = subprocess.check_output([sys.executable, "-c", program, *expected], text=True)
    assert found.split() == [*expected.values(), "False"]


@pytest.mark.parametrize(
    "content",
    [
        b'\xef\xbb\xbf# A graph.\r\nnode {\r\n name: "x"\r\n op: "Placeholder"\r\n}',
        b"\x0a\x0a\x0a\x01x\x12\x05Const",
        b"saved_model_schema_version: 1\nmeta_graphs {}",
        b"\x89HDF\r\n\x1a\n",
    ],
)
def test_a_missing_tensorflow_names_the_extra(content, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(Error, match=r"nnc-compiler\[tensorflow\]"):
        import_model(tmp_path / "model", Boundary())


def test_a_format_without_signatures_refuses_one(tmp_path):
    (tmp_path / "model").write_bytes(ONNX)
    with pytest.raises(Error, match="leave out --signature"):
        import_model(tmp_path / "model", Boundary(signature="serve"))


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (b"", None, "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", None, "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", None, "is a web page"),
        (b"\xff" * 64, None, "not in a format that nnc recognises"),
        (OTHER_PROTOBUF, None, "not in a format that nnc recognises"),
        (b"name: a recipe\nsteps: {layer: 2}", None, "not in a format that nnc recognises"),
        (b"PK\x03\x04 an archive", None, "not in a format that nnc recognises"),
        (OTHER_PROTOBUF, "caffe2", "holds no Caffe2 net"),
        (OTHER_PROTOBUF, "caffe", "damaged or cut short"),
        (OTHER_PROTOBUF, "onnx", "holds no ONNX graph"),
        (ONNX[: len(ONNX) // 2], None, "damaged or cut short"),
        (ONNX, "onxx", "did you mean 'onnx'"),
    ],
)
def test_a_file_that_is_no_model_is_explained(content, format, message, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(Error, match=message):
        import_model(tmp_path / "model", Boundary(), format=format)


def test_an_unknown_field_of_a_text_file_names_the_nearest(tmp_path):
    (tmp_path / "net").write_text('op { input: "x" output: "y" type: "Relu" }\nexternal_outptu: "y"')
    with pytest.raises(
        Error, match=r"line 2: Net has no field 'external_outptu'\nhint: did you mean 'external_output'"
    ):
        import_model(tmp_path / "net", Boundary())


def test_a_path_that_is_no_file_is_explained(tmp_path):
    with pytest.raises(Error, match="does not exist"):
        import_model(tmp_path / "absent", Boundary())
    with pytest.raises(Error, match="is a folder"):
        import_model(tmp_path, Boundary())
    with pytest.raises(Error, match="cannot read"):
        import_model(tmp_path, Boundary(), format="onnx")
