import json
import sys

import numpy as np
import pytest

import nnc


@pytest.fixture
def inspected(cli, subtract):
    return lambda *arguments: json.loads(cli("inspect", subtract, "--json", *arguments).out)


def test_a_flag_beats_the_environment_which_beats_the_file(inspected, tmp_path, monkeypatch):
    (tmp_path / "nnc.toml").write_text('target = "scalar"')
    assert inspected()["target"] != "scalar"
    assert inspected("--config", "nnc.toml")["target"] == "scalar"
    monkeypatch.setenv("NNC_CONFIG", "nnc.toml")
    assert inspected()["target"] == "scalar"
    monkeypatch.setenv("NNC_TARGET", "aarch64")
    assert inspected("--config", "nnc.toml")["target"] == "aarch64"
    assert inspected("--config", "nnc.toml", "--target", "x86-64")["target"] == "x86-64"


@pytest.mark.parametrize(
    "text",
    [
        'input-shape = ["a=3x2", "b=3x2"]',
        'version = 1\ninput_shape = { a = "3x2", b = [3, 2] }\nname = "for another command"',
        '\ufeffINPUT-SHAPE = ["a=3x2", "b=3x2"]\r\n\r\n',
        'version = "1"\ninput-shape = ["a=3x2", "b=3x2"]\ntarget = "Host"\ndisable = ["Winograd"]\nsave = "~old.npy"',
        'input-shape = "a=9x2"\n[inspect.input-shape]\na = "3x2"\nb = "3x2"\n[bench]\nruns = 3',
    ],
)
def test_spellings(inspected, tmp_path, text):
    (tmp_path / "nnc.toml").write_bytes(text.encode())
    assert inspected("--config", "nnc.toml")["outputs"][0]["shape"] == [3, 2]


def test_a_toolchain_and_a_device_are_words_or_else_keep_their_case(cli, subtract, tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr(nnc, "verify", lambda *_, **options: given.update(options) or sys.exit(0))
    for written, read in (("Zig", "QEMU"), ("zig", "qemu")), (("My-g++", "ssh://Me@Board"),) * 2:
        (tmp_path / "nnc.toml").write_text('toolchain = "{}"\ndevice = "{}"'.format(*written))
        cli("verify", subtract, "--config", "nnc.toml")
        assert (given["toolchain"], given["device"]) == read


def test_paths_start_at_the_file(cli, subtract, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/nnc.toml").write_text(
        'input = "../a.npy"\nconstant = { b = "../b.npy" }\nsave = "out.npy"\ninterpreter = true'
    )
    cli("--config", "sub/nnc.toml", "run", subtract)
    assert np.load(tmp_path / "sub/out.npy").tolist() == [[4, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('taget = "host"', "did you mean 'target'"),
        ("[bench]\nrun = 3", "did you mean 'runs'"),
        ("[compil]\nname = 'x'", "did you mean 'compile'"),
        ('weights = "a\\u0000"', "null character"),
        pytest.param("target = " + "[" * 5000, "not valid TOML", id="deep"),
        ("version = 2", "version 2"),
        ("target = host", "not valid TOML"),
        ("target = ['host', 'scalar']", "takes one value"),
        ("top-k = 1\ntop_k = 2", "set twice"),
    ],
)
def test_mistakes_are_named(cli, subtract, tmp_path, text, message):
    (tmp_path / "nnc.toml").write_text(text)
    error = cli("inspect", subtract, "--config", "nnc.toml", status=1).err
    assert error.startswith("error: nnc.toml: ") and message in error
