"""Files that must be exported first are named, with the way to do it."""

import json
import zipfile

import pytest

import nnc
from nnc.errors import Unsupported
from nnc.importers.registry import recognise
from tests.support.models import write_onnx
from tests.support.onnx_models import floats

HEADER = json.dumps({"w": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}}).encode()
SAFETENSORS = len(HEADER).to_bytes(8, "little") + HEADER


def refusal(path):
    with pytest.raises(Unsupported) as raised:
        nnc.load(path)
    return str(raised.value)


def test_weights_alone(tmp_path):
    (tmp_path / "a").write_bytes(b"GGUF\3\0\0\0")
    (tmp_path / "model.safetensors").write_bytes(SAFETENSORS)
    assert "onnxruntime_genai" in refusal(tmp_path / "a")
    assert "torch.onnx.export" in refusal(tmp_path / "model.safetensors")


def test_a_hugging_face_folder(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(SAFETENSORS)
    for path in tmp_path, tmp_path / "model.safetensors":
        assert f"optimum-cli export onnx --model {tmp_path} " in refusal(path)
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").touch()
    assert f"such as {tmp_path}/onnx/model.onnx" in refusal(tmp_path)


def test_a_saved_model_may_share_its_folder_with_other_exports(tmp_path):
    for name in "config.json", "model.safetensors", "model.onnx", "saved_model.pb":
        (tmp_path / name).touch()
    assert recognise(tmp_path) == "tensorflow"


def test_a_checkpoint_is_not_unpickled(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", f"cos\nmkdir\n(V{tmp_path}/ran\ntR.")
    assert "PyTorch checkpoint" in refusal(tmp_path / "model.pt") and not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_what_pytorch_itself_saves(tmp_path):
    torch = pytest.importorskip("torch")
    model, x = torch.nn.Linear(2, 3), torch.zeros(1, 2)
    torch.save(model, tmp_path / "whole")
    torch.save(model.state_dict(), tmp_path / "early", _use_new_zipfile_serialization=False)
    torch.jit.trace(model, x).save(tmp_path / "script")
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "program.pt2")
    kinds = {"whole": "checkpoint", "early": "checkpoint", "script": "TorchScript", "program.pt2": "from torch.export"}
    for name, kind in kinds.items():
        assert kind in refusal(tmp_path / name)

    # The ways out that the hints give.
    torch.onnx.export(torch.export.load(tmp_path / "program.pt2"), f=tmp_path / "a.onnx")
    torch.onnx.export(torch.jit.load(tmp_path / "script"), (x,), tmp_path / "b.onnx", dynamo=False)
    for name in "a.onnx", "b.onnx":
        assert nnc.Interpreter(nnc.load(tmp_path / name)).run([x.numpy()])[0][0] == pytest.approx(model.bias.tolist())


@pytest.mark.parametrize(
    ("layers", "is_suggested"),
    [
        ("a = MatMul(x, w)  y = com.example.Odd(a)", True),
        ("a = Transpose(x)  y = com.example.Odd(a)", False),
        ("a = Relu(x)  b = com.example.Odd(a)  y = MatMul(b, w)", False),
    ],
)
def test_a_cut_is_suggested_only_if_it_leaves_something_useful(layers, is_suggested, tmp_path):
    path = write_onnx(tmp_path / "model.onnx", f"(float[2, 4] x) => (y) {{ {layers} }}", w=floats(4, 4))
    assert ("--outputs a" in refusal(path)) == is_suggested


@pytest.mark.parametrize(
    ("layers", "is_suggested"),
    [
        ("a = Neg <strength = 2> (x)  y = MatMul(a, w)", True),
        ("a = Neg <strength = 2> (x)  y = Transpose(a)", False),
        ("y = MatMul <strength = 2> (x, w)", False),
    ],
)
def test_so_is_a_cut_behind_the_problem(layers, is_suggested, tmp_path):
    path = write_onnx(tmp_path / "model.onnx", f"(float[2, 4] x) => (y) {{ {layers} }}", w=floats(4, 4))
    assert ("--inputs" in refusal(path)) == is_suggested
    assert ("export it again" in refusal(path)) != is_suggested
