"""Zips, folders and bare files, whole and damaged."""

import json
import os
import struct
import zipfile
from ctypes import byref, c_size_t, c_uint32
from pathlib import Path

import flatbuffers
import numpy as np
import pytest

import nnc
from tests.importers.tflite.test_sparsity import INCONSISTENT, SPARSE
from tests.importers.tflite.writer import Writer, assert_same, fed, model_of, table
from tests.support.nnfw import Refused, Session
from tests.support.packages import MANIFEST, zip_bytes, zipped

X = np.float32([1, 2])


def adder():
    return model_of("ADD", fed(X, np.float32), np.float32([10, 20]))


def contents(**manifest):
    listed = {"major-version": "1", "models": ["a.tflite"], "model-types": ["tflite"]}
    return {MANIFEST: json.dumps(listed | manifest), "a.tflite": adder().bytes()}


def loaded(nnfw, content):
    session = Session(nnfw)
    session.call("load_circle_from_buffer", content, c_size_t(len(content)))
    return session


def adds(session):
    return session.run([X])[0].tolist() == [11, 22]


@pytest.mark.parametrize(
    "content",
    [
        adder().bytes(),
        adder().bytes(b"CIR0"),
        zip_bytes(contents()),
        zip_bytes(contents(), zip64=True),
        zip_bytes(contents(models=["./a.tflite"], nnc={"version": 2, "artifacts": [{"backend": "cpu"}]})),
        zip_bytes({f"a/b/{name}": x for name, x in contents().items()}, zipfile.ZIP_DEFLATED),
        zip_bytes({MANIFEST: json.dumps({"models": ['é"😀'], "n": [-0.5e3, None]}), 'é"😀': adder().bytes()}),
    ],
    ids=["tflite", "circle", "stored", "zip64", "from a later nnc", "deflated in a folder", "escapes"],
)
def test_a_file_is_known_by_its_content(nnfw, content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    assert adds(Session(nnfw, tmp_path / "file"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tflite": b""}, "MANIFEST: the package has no such file"),
        ({MANIFEST: '{"models": ["a"]} x'}, "not JSON: expected the end at byte 18"),
        ({MANIFEST: "[" * 9999}, "nested more than 64"),
        ({MANIFEST: r'{"models": ["a\u0000"]}'}, "other than zero"),
        (contents(models=[1]), "does not list"),
        (contents(**{"major-version": "2"}), "major version"),
        (contents(models=["a", "b"]), "connects 2 models"),
        (contents(**{"model-types": ["tvn"]}), "type 'tvn'"),
        (contents(models=["b"]), "b: the package has no such file"),
        (contents(models=["../a.tflite"]), "lies outside"),
        (contents() | {"x/..\\y": ""}, "lies outside"),
        (contents() | {"a.tflite": "text, and no model"}, "neither Circle nor TFLite"),
        ({f"{root}/{name}": x for root in "ab" for name, x in contents().items()}, "holds 2 packages"),
    ],
)
def test_a_faulty_package_is_explained(nnfw, files, message):
    with pytest.raises(Refused, match=message):
        loaded(nnfw, zip_bytes(files))


def test_only_circle_may_have_version_zero(nnfw):
    (writer := adder()).model.version = 0
    assert adds(loaded(nnfw, writer.bytes(b"CIR0")))
    with pytest.raises(Refused, match="schema version is 0"):
        loaded(nnfw, writer.bytes())


def with_signatures(**subgraphs):
    """Subgraph 0 multiplies, and subgraph 1 adds."""
    writer = adder()
    other = model_of("MUL", fed(X, np.float32), np.float32([10, 20]))
    writer.model.operatorCodes += other.model.operatorCodes
    other.graph.operators[0].opcodeIndex = 1
    writer.model.subgraphs.insert(0, other.graph)
    ports = {"inputs": [table("TensorMap", name="x", tensorIndex=writer.graph.inputs[0])]}
    ports["outputs"] = [table("TensorMap", name="y", tensorIndex=writer.graph.outputs[0])]
    writer.model.signatureDefs = [
        table("SignatureDef", signatureKey=key, subgraphIndex=index, **ports) for key, index in subgraphs.items()
    ]
    return writer.bytes()


def test_the_default_signature_runs(nnfw):
    assert loaded(nnfw, with_signatures()).run([X])[0].tolist() == [10, 40]
    for signatures in {"add": 1}, {"multiply": 0, "serving_default": 1}:
        session = loaded(nnfw, with_signatures(**signatures))
        assert adds(session)
    for side, name in ("input", "x"), ("input", adder().graph.tensors[0].name), ("output", "y"):
        session.call(f"{side}_tensorindex", name, byref(index := c_uint32(9)))
        assert index.value == 0
    for signatures, message in ({"multiply": 0, "add": 1}, "--signature"), ({"add": 2}, "names no subgraph"):
        with pytest.raises(Refused, match=message):
            loaded(nnfw, with_signatures(**signatures))


def test_a_package_keeps_both_names_of_an_input(nnfw, tmp_path):
    (source := tmp_path / "m.tflite").write_bytes(with_signatures(add=1))
    path = nnc.write_package(nnc.load(source), tmp_path / "m.zip")
    for name in "x", "t0":
        Session(nnfw, path).call("input_tensorindex", name, byref(c_uint32()))
        assert nnc.Interpreter(nnc.load(path)).run({name: X})[0].tolist() == [11, 22]


def test_nothing_leads_out_of_a_folder(nnfw, tmp_path):
    with zipfile.ZipFile(zipped(tmp_path / "zip", contents())) as archive:
        archive.extractall(folder := tmp_path / "package")
    model, session = folder / "a.tflite", Session(nnfw)
    model.rename(outside := tmp_path / "package2")
    for make, message in (lambda: model.symlink_to(outside), "leads out"), (lambda: os.mkfifo(model), "not a file"):
        make()
        with pytest.raises(Refused, match=message):
            session.call("load_model_from_file", folder)
        model.unlink()
    model.symlink_to(outside.rename(folder / "inside"))
    session.call("load_model_from_file", folder)
    assert adds(session)
    (folder / MANIFEST).write_text(json.dumps({"models": [str(model)]}))
    with pytest.raises(Refused, match="lies outside"):
        Session(nnfw, folder)


def open_files():
    return len(list(Path("/proc/self/fd").iterdir()))


def test_a_session_leaves_nothing_open(nnfw, tmp_path):
    before = open_files()
    session = Session(nnfw, path := zipped(tmp_path / "zip", contents()))
    assert adds(session) and str(path) in Path("/proc/self/maps").read_text()
    session.close()
    assert open_files() == before and str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_zip_is_refused_or_still_right(nnfw, compression, monkeypatch):
    monkeypatch.setenv("NNC_LOG_LEVEL", "0")
    content, refused = zip_bytes(contents(), compression), 0
    for k in range(len(content)):
        for damaged in content[:k], content[:k] + bytes([content[k] ^ 0xFF]) + content[k + 1 :]:
            try:
                session = loaded(nnfw, damaged)
            except Refused:
                refused += 1
            else:
                assert adds(session)
    assert 1.5 * len(content) < refused < 2 * len(content)


def test_data_may_lie_beyond_two_gigabytes(nnfw, tmp_path):
    writer, offset = adder(), 2**32 + 1
    writer.model.buffers[1] = table("Buffer", offset=offset, size=8)
    with (path := writer.save(tmp_path)).open("r+b") as file:
        with pytest.raises(Refused, match="beyond the end"):
            Session(nnfw, path)
        file.seek(offset)
        file.write(struct.pack("<2f", 10, 20))
    assert adds(Session(nnfw, path))


@pytest.mark.parametrize("name", SPARSE)
def test_sparse_weights_are_expanded(nnfw, name, tmp_path):
    assert_same(loaded(nnfw, SPARSE[name].bytes()).run([]), SPARSE[name].run(tmp_path))


@pytest.mark.parametrize("name", INCONSISTENT)
def test_inconsistent_sparse_weights_are_refused(nnfw, name):
    with pytest.raises(Refused, match="inconsistent"):
        loaded(nnfw, INCONSISTENT[name].bytes())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": 5}, "string elements"),
        ({"type": 17}, "4-bit elements"),
        ({"compressionType": 1}, "compressed"),
        ({"shape": [1] * 9}, "more than 8 axes"),
        ({"buffer": 9}, "no buffer 9"),
        ({"quantization": table("QuantizationParameters", detailsType=2)}, "by blocks"),
        ({"quantization": table("QuantizationParameters", scale=[1], zeroPoint=[2**32])}, "out of range"),
    ],
)
def test_what_is_not_understood_is_refused(nnfw, fields, message):
    writer = Writer()
    writer.graph.outputs = [writer.input(fed([1], np.int8))]
    vars(writer.graph.tensors[0]).update(fields)
    with pytest.raises(Refused, match=message):
        loaded(nnfw, writer.bytes(b"CIR0"))


def test_an_empty_constant_needs_no_buffer(nnfw):
    writer = model_of("CONCATENATION", fed(X, np.float32), np.float32([]), axis=0)
    assert loaded(nnfw, writer.bytes()).run([X])[0].tolist() == [1, 2]


def test_a_small_file_cannot_repeat_its_parts_without_end(nnfw):
    builder, model = flatbuffers.Builder(), table("Model", version=3)

    class Repeated:
        def __init__(self, part):
            self.offset = part.Pack(builder)

        def Pack(self, _):
            return self.offset

    model.subgraphs = [Repeated(table("SubGraph", tensors=[Repeated(table("Tensor"))] * 2000))] * 2000
    builder.Finish(model.Pack(builder), b"TFL3")
    with pytest.raises(Refused, match="too many times"):
        loaded(nnfw, bytes(builder.Output()))
