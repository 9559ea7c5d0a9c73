import subprocess
import sys

import onnx
import pytest

import nnc
from tests.support.environment import ROOT
from tests.support.models import DIGITS

MODEL = DIGITS / "digits.onnx"


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "nnc", "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "compile" in done.stdout
    assert "typer" in imported and not imported & {"numpy", "onnx", "rich", "jinja2", "PIL"}


def test_version(cli):
    assert cli("--version").out == f"nnc {nnc.__version__}\n"


@pytest.mark.parametrize("command", ["compile", "run", "verify", "inspect", "bench", "profile", "package", "runtime"])
def test_every_flag_is_in_the_manual(cli, command):
    flags = {word for word in cli(command, "--help").out.split() if word.startswith("--") and word[-1].isalpha()}
    manual = (ROOT / "docs" / "options.md").read_text()
    assert "--config" in flags and not [flag for flag in flags if f"`{flag}" not in manual]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["compile", "absent.onnx"], 1, "error: absent.onnx does not exist\n"),
        (["compile", MODEL, "--optimize", "sped"], 1, "hint: did you mean 'speed'?"),
        (["compile", MODEL, "--disable", "layout,winograde"], 1, "hint: did you mean 'winograd'?"),
        (["compile", MODEL, "--backend", "hetero"], 1, "needs a profile"),
        (["run", MODEL, "--input", "absent.npy"], 1, "error: absent.npy does not exist"),
        (["compile"], 2, "hint: see `nnc compile --help`"),
        (["compile", MODEL, "--taget", "host"], 2, "--target"),
        (["compile", MODEL, "--input-shape", "1x1x8x8"], 2, "image=1x3x224x224"),
        (["compile", MODEL, "--input-shape", "image=1x?x8"], 2, "image=1x3x224x224"),
        (["compile", MODEL, "--constant", "image=one"], 2, "rate=16000"),
        (["compile", MODEL, "--constant", "image=1", "--constant", "image=2"], 2, "twice"),
        (["bench", MODEL, "--threads", "0"], 2, "--threads"),
    ],
)
def test_failures_are_one_message(cli, tmp_path, arguments, status, message):
    result = cli(*arguments, status=status)
    assert result.err.startswith("error: ") and message in result.err and not result.out
    assert not list(tmp_path.iterdir())


def test_names_are_never_markup_or_control_codes(cli, subtract):
    model = onnx.load(subtract)
    model.graph.input[0].name = model.graph.node[0].input[0] = "[/bold] :smile: \x1b[2J"
    onnx.save(model, subtract)
    assert r"[/bold] :smile: \x1b[2J" in cli("inspect", subtract).out


def test_notes_and_logs_go_to_standard_error(cli, subtract):
    assert all(line.startswith("note: input") for line in cli("inspect", subtract).err.splitlines())
    assert "Optimising the graph" in cli("inspect", subtract, "-v").err
    assert "Optimising the graph" in cli("-v", "inspect", subtract).err
