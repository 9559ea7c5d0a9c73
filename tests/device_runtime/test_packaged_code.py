"""Compiled artifacts and custom kernels that travel in a package."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.targets import find_target
from tests.device_runtime.fuzzing.seeds import stateful
from tests.support import corpus
from tests.support.devices import emulator
from tests.support.environment import ROOT
from tests.support.forking import in_child
from tests.support.graphs import graph_of, random_inputs, tensor
from tests.support.models import write_onnx
from tests.support.nnfw import Refused, Session
from tests.support.packages import MANIFEST, assert_close, entries, zipped

CUSTOM = ROOT / "examples" / "custom_operator"
X = np.float32([-1, -2])
LIBRARY = "artifacts/scalar/cpu/libmodel.so"


@pytest.fixture(autouse=True)
def _code_is_allowed(monkeypatch):
    monkeypatch.setenv("NNC_FORBID_CODE", "0")


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return entries(nnc.write_package(stateful(), tmp_path_factory.mktemp("compiled") / "m.zip", artifacts="scalar"))


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    graph = nnc.load(CUSTOM / "spots.onnx", plugins=[CUSTOM / "plugin.py"])
    return graph, nnc.write_package(graph, tmp_path_factory.mktemp("spots"), plugins=[CUSTOM / "plugin.py"])


def edited(files, edit):
    manifest = json.loads(files[MANIFEST])
    edit(manifest["nnc"])
    return files | {MANIFEST: json.dumps(manifest)}


def without_later_keys(own):
    """As nnc 0.1.0 wrote it."""
    for key in "model-checksum", "input-steps", "input-bounds", "custom-calls", "custom-libraries":
        del own[key]
    for artifact in own["artifacts"]:
        del artifact["features"], artifact["checksum"]


def stored(form, files, folder):
    path = zipped(folder / "m.zip", files, zipfile.ZIP_DEFLATED if form == "deflated" else zipfile.ZIP_STORED)
    if form == "folder":
        shutil.unpack_archive(path, path := folder / "m")
    return path


def assert_keeps_state(session):
    interpreter = nnc.Interpreter(stateful())
    first, second = (interpreter.run([X]) for _ in range(2))
    assert_close(session.run([X]) + session.run([X]), first + second)
    session.call("reset_state")
    assert_close(session.run([X]), first)


@pytest.mark.parametrize("form", ["stored", "deflated", "folder", "early"])
def test_an_artifact_runs_and_keeps_state(nnfw, compiled, form, tmp_path):
    path = stored(form, edited(compiled, without_later_keys) if form == "early" else compiled, tmp_path)
    for session in [Session(nnfw, path, NUM_THREADS=threads).prepare() for threads in (1, 2)]:
        assert session.artifact == LIBRARY
        assert_keeps_state(session)


def for_another_machine(files):
    return edited(files, without_later_keys) | {LIBRARY: files[LIBRARY][:18] + b"\x08\0" + files[LIBRARY][20:]}


@pytest.mark.parametrize(
    ("change", "settings", "note"),
    [
        (dict, {"FORBID_CODE": 1}, "code is forbidden"),
        (dict, {"REFERENCE_KERNELS": 1}, "reference kernels"),
        (for_another_machine, {}, "another architecture"),
        (lambda files: edited(files, lambda own: own["artifacts"][0].update(features="warp")), {}, "lacks warp"),
    ],
)
def test_the_graph_runs_if_no_artifact_fits(nnfw, compiled, change, settings, note, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("NNC_LOG_LEVEL", "2")
    session = Session(nnfw, zipped(tmp_path / "m.zip", change(compiled)), **settings).prepare()
    assert session.artifact is None and note in capfd.readouterr().err
    assert_keeps_state(session)


def test_code_needs_the_applications_consent(nnfw, compiled, spots, tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("NNC_FORBID_CODE")
    manifest = json.dumps(json.loads(compiled[MANIFEST]) | {"configs": ["c"]})
    folder = stored(
        "folder", compiled | {MANIFEST: manifest, "metadata/c": "FORBID_CODE=0\nNNC_FORBID_CODE=0"}, tmp_path
    )
    assert_keeps_state(session := Session(nnfw, folder))
    assert session.artifact is None and str(folder / LIBRARY) not in Path("/proc/self/maps").read_text()
    assert "unless FORBID_CODE is 0" in capfd.readouterr().err
    with pytest.raises(Refused, match="set FORBID_CODE to 0"):
        Session(nnfw, spots[1]).prepare()
    assert Session(nnfw, folder, FORBID_CODE=1).prepare().artifact is None
    assert Session(nnfw, folder, FORBID_CODE=0).prepare().artifact == LIBRARY
    monkeypatch.setenv("NNC_FORBID_CODE", "1")
    session = Session(nnfw, folder)
    assert session.status("set_config", "FORBID_CODE", "0") and session.prepare().artifact is None


def test_a_forked_child_runs_and_closes_an_artifact(nnfw, compiled, tmp_path):
    session = Session(nnfw, stored("stored", compiled, tmp_path), NUM_THREADS=3).prepare()
    in_child(lambda: (assert_keeps_state(session), session.close()))


@pytest.mark.parametrize("form", ["stored", "folder"])
def test_a_changed_model_is_refused(nnfw, compiled, form, tmp_path):
    path = stored(form, compiled | {"model.circle": compiled["model.circle"] + b"\0"}, tmp_path)
    with pytest.raises(Refused, match=r"model\.circle: it does not have the checksum.*repack it: nnc package"):
        Session(nnfw, path)
    with pytest.raises(nnc.Error, match=r"model\.circle .* does not have the checksum"):
        nnc.load(path)


def test_a_new_shape_leaves_the_artifact_and_the_old_one_returns_to_it(nnfw, compiled, tmp_path):
    files = edited(compiled, lambda own: own.update({"input-steps": [[1]], "input-bounds": [[[1, 2]]]}))
    session, open_files = Session(nnfw, stored("folder", files, tmp_path)), set()
    for _ in range(2):
        session.resize(0, [1])
        assert session.run([X[:1]])[0].shape == (2,) and session.artifact is None
        session.resize(0, [2])
        assert_keeps_state(session)
        assert session.artifact == LIBRARY
        open_files.add(len(list(Path("/proc/self/fd").iterdir())))
    assert len(open_files) == 1


def test_a_damaged_artifact_is_an_error(nnfw, compiled, tmp_path):
    library = compiled[LIBRARY]
    for damaged, message in (library[: len(library) // 2], "cut short"), (library + b"\0", "checksum"):
        with pytest.raises(Refused, match=f"libmodel.so.*{message}"):
            Session(nnfw, folder := stored("folder", compiled | {LIBRARY: damaged}, tmp_path)).prepare()
        with pytest.raises(nnc.Error, match=r"libmodel\.so .* does not have the checksum"):
            nnc.load(folder)


def test_two_packages_are_open_at_once_and_one_has_no_graph(nnfw, compiled, tmp_path, caplog):
    x = tensor(2, dtype=np.int32)
    path = nnc.write_package(graph_of(ops.ShiftLeft(x, x)), tmp_path / "shift.zip", artifacts="scalar")
    assert "only through its compiled artifacts" in caplog.text
    first, second = Session(nnfw, zipped(tmp_path / "m.zip", compiled)).prepare(), Session(nnfw, path)
    assert second.run([np.int32([1, 3])])[0].tolist() == [2, 24]
    assert_keeps_state(first)
    with pytest.raises(Refused, match=r"FORBID_CODE is 0.*OnlyInCompiledArtifacts"):
        Session(nnfw, path, FORBID_CODE=1).prepare()


@pytest.mark.slow
def test_the_most_demanding_artifact_that_fits_is_used(nnfw, tmp_path):
    emulator("odroid-xu4")
    path = nnc.write_package(stateful(), tmp_path, artifacts=["scalar", "odroid-xu4", "host"])
    assert Session(nnfw, path).prepare().artifact == f"artifacts/{find_target('host').name}/cpu/libmodel.so"


@pytest.mark.slow
@pytest.mark.parametrize("name", corpus.names("advanced"))
def test_an_advanced_case_of_the_corpus(nnfw, name, tmp_path):
    recording = corpus.Recording(name)
    session = Session(nnfw, nnc.write_package(recording.load(), tmp_path / "m.nnpackage", artifacts="host"))
    recording.check(session)
    assert session.artifact


@pytest.mark.parametrize("form", ["stored", "folder"])
def test_the_custom_operator_example_runs_from_its_package(nnfw, spots, form, tmp_path):
    graph, folder = spots
    files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    session, arrays = Session(nnfw, stored(form, files, tmp_path)), random_inputs(graph)
    assert_close(session.run(arrays), nnc.Interpreter(graph).run(arrays))
    assert session.artifact is None
    with pytest.raises(Refused, match="no finite peak"):
        session.run([arrays[0] * np.nan])
    session.close()
    with pytest.raises(Refused, match="--kernel-target"):
        Session(nnfw, stored(form, edited(files, without_later_keys), tmp_path)).prepare()


def test_a_packaged_kernel_can_be_forbidden_or_replaced_but_not_resized(nnfw, spots):
    graph, folder = spots
    resized, forbidden = Session(nnfw, folder), Session(nnfw, folder, FORBID_CODE=1)
    resized.resize(0, (1, 3, 16, 16))
    for session, message in (resized, "holds only for"), (forbidden, "FORBID_CODE"):
        with pytest.raises(Refused, match=message):
            session.prepare()
    forbidden.register("FindPeaks", lambda inputs, outputs, _: [y.fill(7) for y in outputs])
    assert forbidden.run(random_inputs(graph))[1].tolist() == [7, 7, 7]


def test_each_call_has_its_own_attributes_operands_and_scratch(nnfw, tmp_path):
    (source := tmp_path / "scale.cpp").write_text(
        """#include "nnc_custom.h"
        const char* Scale(const nnc_custom_call* call) {
          if (call->inputs[0] || call->scratch_size != 4 * call->outputs[0]->elements) return "wrong call";
          float *x = (float*)call->inputs[1]->data, *scratch = (float*)call->scratch;
          for (size_t k = 0; k < call->outputs[0]->elements; ++k) scratch[k] = x[k] * nnc_custom_float(call, "by", 0);
          return memcpy(call->outputs[0]->data, scratch, call->scratch_size), nullptr;
        }"""
    )
    scale = nnc.CustomOperator(
        "Scale",
        infer=lambda _, x, *, by=2.0: (x.shape, x.dtype),
        evaluate=lambda _, x, *, by: x * by,
        scratch_bytes=lambda _, x: 4 * x.shape[0],
        source=source,
    )
    text = """(float[2] a, float[3] b) => (float[2] y, float[3] z) {
        t = com.example.Scale("", a)  y = com.example.Scale<by=5.0>("", t)  z = com.example.Scale("", b) }"""
    path = nnc.write_package(nnc.load(write_onnx(tmp_path / "m.onnx", text), plugins=[scale]), tmp_path / "m.zip")
    assert [y.tolist() for y in Session(nnfw, path).run([X, np.float32([1, 2, 3])])] == [[-10, -20], [2, 4, 6]]
