import json
from pathlib import Path

import pytest

from tests.support.models import DIGITS

MODEL = DIGITS / "digits.onnx"


@pytest.fixture
def gpu_cli(cli, pocl):
    """In this order, because `cli` clears the variables that `pocl` sets."""
    return cli


def test_pins_come_from_flags_and_from_the_config_file(cli):
    assert "on opencl" in cli("inspect", MODEL, "--backend", "opencl", "--sequence").out
    assert "on opencl" not in cli("inspect", MODEL, "--backend", "opencl", "--sequence", "--pin", "*=cpu").out
    Path("nnc.toml").write_text('backend = "opencl"\npin = {"*" = "cpu", Softmax = "opencl"}')
    listing = cli("inspect", MODEL, "--sequence", "--config", "nnc.toml").out
    assert [line.split("[")[1].split()[0] for line in listing.splitlines() if "on opencl" in line] == [
        "upload",
        "softmax]",
        "download",
    ]


@pytest.mark.parametrize("pins", ['{"*" = "CPU", Softmax = "OpenCL"}', '["*=Cpu", "Softmax=OpenCL"]'])
def test_letter_case_counts_in_a_pins_name_but_not_in_its_backend(cli, pins):
    Path("nnc.toml").write_text(f'backend = "OpenCL"\npin = {pins}')
    assert cli("inspect", MODEL, "--sequence", "--config", "nnc.toml").out.count("on opencl") == 3


def test_inspect_counts_the_gpus_arena(cli):
    assert "arena on the GPU" in cli("inspect", MODEL, "--backend", "opencl").out
    assert "arena on the GPU" not in cli("inspect", MODEL).out


@pytest.mark.slow
def test_bench_says_whether_it_timed_the_gpu(gpu_cli):
    gpu_cli("compile", MODEL, "--backend", "opencl", "-o", "net")
    bench = "bench", "net", "--runs", 2
    assert f"and on {json.loads(gpu_cli(*bench, '--json').out)['opencl_device']}" in gpu_cli(*bench).out
    fallen_back = gpu_cli(*bench, "--json", "--opencl-device", "none", "--cpu-fallback")
    assert json.loads(fallen_back.out)["opencl_device"] is None


@pytest.mark.slow
def test_profile_does_not_offer_to_fall_back(gpu_cli):
    refused = gpu_cli("profile", MODEL, "--backend", "opencl", "--opencl-device", "none", status=1).err
    assert "--backend cpu" in refused and "--cpu-fallback" not in refused


@pytest.mark.slow
def test_from_a_profile_to_a_trace(gpu_cli):
    assert "compile with --backend hetero" in gpu_cli("profile", MODEL, "-o", "p.json", "--runs", 5).out
    convolutions = [each for each in json.loads(Path("p.json").read_text())["operators"] if each["operator"] == "Conv"]
    assert convolutions and all(each["cpu_us"] > 0 and each["opencl_us"] > 0 for each in convolutions)

    hetero = "--backend", "hetero", "--profile", "p.json", "--pin", "Softmax=opencl"
    assert "The profile predicts" in gpu_cli("compile", MODEL, *hetero, "--emit", "source").out
    assert "matches the interpreter" in gpu_cli("verify", MODEL, *hetero).out
    assert "opencl: softmax" in gpu_cli("profile", MODEL, *hetero, "--runs", 5, "--trace", "t.json").out
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert {(each["pid"], each["tid"]) for each in events if each["ph"] == "X"} >= {(0, 1), (1, 1)}
