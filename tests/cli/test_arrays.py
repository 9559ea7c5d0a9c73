import numpy as np
import onnx
import pytest


@pytest.fixture
def files(subtract, tmp_path):
    a, b = np.load(tmp_path / "a.npy"), np.load(tmp_path / "b.npy")
    np.savez(tmp_path / "named.npz", b=b, a=a, unrelated=["a caption"])
    np.savez(tmp_path / "ordered.npz", a, b)
    np.savez(tmp_path / "other.npz", x=a, y=b)
    np.save(tmp_path / "unbatched float64.npy", a[0].astype(np.float64))
    np.save(tmp_path / "x=y.npy", a.astype(">f4"))
    np.save(tmp_path / "objects.npy", np.array([{}]))
    a.tofile(tmp_path / "a.bin")
    (tmp_path / "short.bin").write_bytes(b"123")
    (tmp_path / "eight.txt").write_text("5.0 7.0\n")
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-1])
    return subtract


@pytest.mark.parametrize(
    "arguments",
    [
        ["--input", "a.npy", "b.npy"],
        ["--input", "a.npy", "--input", "b.npy"],
        ["--input", "b=b.npy", "a=a.npy"],
        ["--input", "b.npy", "a=x=y.npy"],
        ["--input", "x=y.npy", "b.npy"],
        ["--input", "named.npz"],
        ["--input", "ordered.npz"],
        ["--input", "a.bin", "b=named.npz"],
        ["--input", "unbatched float64.npy", "b.npy"],
        ["--input", "a.npy", "--constant", "b=[[1,2]]"],
    ],
)
def test_ways_to_give_inputs(cli, files, arguments):
    assert "[[4. 5.]]" in cli("run", files, *arguments, "--interpreter", "--save", "out/all.npz").out
    assert np.load("out/all.npz")["difference"].tolist() == [[4, 5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "expected 2 inputs, got 0"),
        (["a.npy", "b.npy", "a.npy"], "expected 2 inputs, got 3"),
        (["a=a.npy", "a=b.npy"], "'a' is given twice"),
        (["a.npy", "bb=b.npy"], "did you mean 'b'"),
        (["other.npz"], "name its arrays 'a', 'b'"),
        (["short.bin", "b.npy"], "has 3 bytes"),
        (["eight.txt", "b.npy"], "is text"),
        (["cut.npy", "b.npy"], "not a valid .npy"),
        (["objects.npy", "b.npy"], "not a valid .npy"),
        (["a.npy", "b.npy", "--save", "out.txt"], "end its name in .npz"),
    ],
)
def test_bad_inputs(cli, files, arguments, message):
    assert message in cli("run", files, "--interpreter", *["--input"] * bool(arguments), *arguments, status=1).err


def test_an_unclear_order_is_refused(cli, files):
    assert "order" in cli("run", files, "-i", "a.npy", "b.npy", "-i", "a.npy", status=2).err


@pytest.mark.parametrize("flag", ["--constant", "--input"])
def test_a_path_may_hold_an_equals_sign(cli, subtract, tmp_path, flag):
    (folder := tmp_path / "lr=0.1").mkdir()
    np.save(folder / "v=b.npy", np.float32([[4, 4]]))
    command = "run", subtract, "--interpreter", "--input", "a=a.npy"
    assert "[[1. 3.]]" in cli(*command, flag, f"b={folder}/v=b.npy").out
    assert "[[1. 3.]]" in cli(*command, flag, "b=./lr=0.1/v=b.npy").out
    assert "lr=0.1/absent.npy" in cli(*command, flag, "b=lr=0.1/absent.npy", status=1).err
    for setting in '{ b = "v=b.npy" }', '["b=v=b.npy"]':
        (folder / "nnc.toml").write_text(f"{flag[2:]} = {setting}")
        other = "--input" if flag == "--constant" else "--constant"
        assert "[[1. 3.]]" in cli(*command[:3], other, "a=a.npy", "--config", "lr=0.1/nnc.toml").out


def test_a_name_may_hold_an_equals_sign_and_doubt_is_named(cli, subtract, tmp_path):
    model = onnx.load(subtract)
    model.graph.input[1].name = model.graph.node[0].input[1] = "k=v"
    onnx.save(model, subtract)
    command = "run", subtract, "--interpreter", "--input", "a.npy"
    for flag, value in ("--constant", "b.npy"), ("--constant", "[[1,2]]"), ("--input", "b.npy"):
        assert "[[4. 5.]]" in cli(*command, flag, f"k=v={value}").out
    np.save(tmp_path / "v=b.npy", np.float32([[4, 4]]))
    assert "may mean the file 'v=b.npy' for 'k' or" in cli(*command, "--constant", "k=v=b.npy", status=1).err
    assert "[[4. 5.]]" in cli(*command, "--constant", "k=v=./b.npy").out
