import json
import shlex
import subprocess
from pathlib import Path

import pytest

from nnc.api import OPTIMISATIONS
from nnc.targets import TARGETS
from tests.support.environment import tool
from tests.support.faults import break_pass
from tests.support.models import DIGITS

MODEL = DIGITS / "digits.onnx"
SEVEN = ("--input", DIGITS / "seven.png", "--scale", "1/255", "--labels", DIGITS / "labels.txt", "--top-k", 1)
FLOPS = {"conv1": 2 * 8 * 8 * 8 * 9, "conv2": 2 * 4 * 4 * 16 * 8 * 9, "dense": 2 * 256 * 10}


@pytest.mark.parametrize("emit", ["shared", "static"])
def test_the_summarys_command_links_the_library(cli, subtract, emit):
    tool("cc", "gcc")
    summary = cli("compile", subtract, "--name", "net", "--emit", emit, "-o", "a földer").out
    Path("app.c").write_text('#include "net.h"\nint main(void) { net_model* m; return net_create(0, &m); }')
    subprocess.run(shlex.split(summary.splitlines()[-1]), check=True)
    assert subprocess.run("./a.out").returncode == 0


def test_the_default_folder_is_named_after_the_library(cli):
    assert "cmake --build" in cli("compile", MODEL, "--name", "net", "--emit", "source").out
    assert Path("artifacts/net/net.h").is_file()


def test_run_classifies_a_picture(cli, digits_artifact):
    compiled = cli("run", digits_artifact, *SEVEN).out.split()
    interpreted = cli("run", MODEL, "--interpreter", *SEVEN).out.split()
    assert compiled[-1] == interpreted[-1] == "seven"
    assert float(compiled[-2]) == pytest.approx(float(interpreted[-2]), abs=1e-5)


def test_a_compiled_folder_refuses_flags_that_could_not_apply(cli, digits_artifact, monkeypatch):
    assert "already compiled" in cli("run", digits_artifact, *SEVEN, "--target", "scalar", status=2).err
    assert "already compiled" in cli("run", digits_artifact, *SEVEN, "--interpreter", status=2).err
    monkeypatch.setenv("NNC_TARGET", "scalar")
    assert "seven" in cli("run", digits_artifact, *SEVEN).out


def test_inspect(cli):
    facts = json.loads(cli("inspect", MODEL, "--json").out)
    assert facts["inputs"] == [{"name": "image", "shape": [1, 1, 8, 8], "dtype": "float32", "quantization": None}]
    assert facts["operators"]["Conv"] == {"count": 2, "flops": FLOPS["conv1"] + FLOPS["conv2"]}
    assert facts["arena_bytes"] >= facts["peak_live_bytes"] > 0
    assert "float32[1x10]" in cli("inspect", MODEL).out
    assert "= input 'image'" in cli("inspect", MODEL, "--ir").out
    assert "conv2" in cli("inspect", MODEL, "--sequence").out


def test_bench(cli, digits_artifact):
    figures = json.loads(cli("bench", digits_artifact, "--runs", 7, "--threads", 2, "--json").out)
    assert (figures["runs"], figures["threads"]) == (7, 2)
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["p90_ms"] <= figures["max_ms"]


def test_profile_names_the_original_layers(cli):
    found = json.loads(cli("profile", MODEL, "--runs", 3, "--json", "--trace", "trace.json").out)
    for layer, flops in FLOPS.items():
        call = max((call for call in found["calls"] if layer in call["layers"]), key=lambda call: call["flops"])
        assert call["flops"] == flops
        assert call["share_of_peak"] == pytest.approx(flops / call["seconds"] / 1e9 / found["peak_gflops"])
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["dur"] for event in events] == pytest.approx([call["seconds"] * 1e6 for call in found["calls"]])
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(found["seconds"] * 1e6)


def test_verify(cli):
    report = json.loads(cli("verify", MODEL, "--json", "--input", DIGITS / "seven.png", "--scale", "1/255").out)
    assert report["passed"] and report["comparisons"][0]["outputs"][0]["name"] == "probabilities"


def test_verify_fails_and_says_where(cli, monkeypatch):
    break_pass(monkeypatch, "fold-padding", "conv2")
    result = cli("verify", MODEL, status=1)
    assert "MISMATCH" in result.out
    assert "first layer that diverges: 'conv2' (Conv)" in result.err and "hint: --disable fold-padding" in result.err


def test_targets(cli):
    listed = {line.split()[0] for line in cli("targets").out.splitlines() if line}
    assert listed >= {"host", *TARGETS, *OPTIMISATIONS}
