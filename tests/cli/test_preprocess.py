import numpy as np
import pytest

from tests.support.models import DIGITS

MODEL, PICTURE = DIGITS / "digits.onnx", DIGITS / "seven.png"
NORMALISED = "--mean", "10", "--scale", "1/255"


def test_a_picture_gives_the_same_with_the_preprocessing_compiled_in(cli):
    cli("run", MODEL, "--interpreter", "-i", PICTURE, *NORMALISED, "--save", "expected.npy")
    cli("compile", MODEL, "-o", "out", "--preprocess", "bgra", *NORMALISED)
    assert "note" not in cli("run", "out", "-i", PICTURE, "--save", "got.npy").err
    np.testing.assert_allclose(np.load("got.npy"), np.load("expected.npy"), atol=1e-5)
    assert "compiled in" in cli("run", "out", "-i", PICTURE, *NORMALISED, status=2).err


def test_verify_feeds_the_framework_what_the_preprocessing_gives(cli):
    assert "and ONNX Runtime" in cli("verify", MODEL, "--preprocess", "image=rgb", *NORMALISED).out


def test_a_mean_that_would_do_nothing_is_refused(cli):
    assert "needs --preprocess" in cli("compile", MODEL, *NORMALISED, status=2).err


@pytest.mark.parametrize(
    "arguments",
    [
        *((command, MODEL, "-i", PICTURE) for command in ("run", "verify", "bench", "profile")),
        ("compile", MODEL, "--preprocess", "gray"),
        ("compile", MODEL, "--quantize", "int8", "--calibration", PICTURE),
    ],
)
def test_a_picture_for_a_float_input_needs_a_mean_or_a_scale(cli, arguments):
    refusal = cli(*arguments, status=1).err
    assert "needs a mean or a scale" in refusal and "--scale 1/255 " in refusal and "--scale 1 " in refusal
    assert "--mean 127.5 --scale 1/127.5" in cli(*arguments, "--mean", "0.5", "--scale", "0.5", status=1).err
