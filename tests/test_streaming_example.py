"""examples/streaming, built as its README says."""

import subprocess
import sys

import numpy as np
import pytest

import nnc
from tests.support.environment import ROOT, package, tool

EXAMPLE = ROOT / "examples" / "streaming"
FRAME = 160
# Silence, a tone, a short pause, the tone again, and a long silence.
LOUD = np.repeat([0, 1, 0, 1, 0], [5, 10, 3, 10, 50])
SOUND = (np.repeat(LOUD, FRAME) * 3000 * np.sin(np.arange(len(LOUD) * FRAME) / 5)).astype(np.int16)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    subprocess.run([sys.executable, EXAMPLE / "make_model.py"], cwd=folder, check=True)
    nnc.compile(nnc.load(folder / "activity.tflite"), folder / "activity", name="activity", emit="static")
    build = [tool("gcc", "gcc"), "-std=c99", "-Wall", "-Wextra", "-Werror", EXAMPLE / "stream.c", "-Iactivity"]
    subprocess.run([*build, "activity/libactivity.a", "-lm", "-pthread", "-o", "stream"], cwd=folder, check=True)
    for name, samples in ("whole", SOUND), ("start", SOUND[: 15 * FRAME]), ("rest", SOUND[15 * FRAME :]):
        samples.tofile(folder / name)
    return folder


def stream(folder, *arguments):
    done = subprocess.run(["./stream", *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return list(map(float, done.stdout.split()))


def test_it_hears_the_tone_and_bridges_the_pause(folder):
    heard = np.array(stream(folder, "whole")) > 0.5
    assert not heard[:5].any() and heard[5:28].all() and not heard[-20:].any()


def test_it_agrees_with_litert(folder):
    litert = package("ai_edge_litert.interpreter", "ai-edge-litert")
    engine = litert.Interpreter(model_path=str(folder / "activity.tflite"))
    engine.allocate_tensors()
    for frame, result in zip(SOUND.reshape(-1, 1, FRAME), stream(folder, "whole"), strict=True):
        engine.set_tensor(engine.get_input_details()[0]["index"], frame / np.float32(32768))
        engine.invoke()
        assert result == pytest.approx(engine.get_tensor(engine.get_output_details()[0]["index"]).item(), abs=1e-5)


def test_each_recording_starts_afresh_unless_it_resumes(folder):
    whole, start, rest = (stream(folder, name) for name in ("whole", "start", "rest"))
    assert stream(folder, "start", "rest") == start + rest != whole
    assert stream(folder, "--suspend", "state", "start") + stream(folder, "--resume", "state", "rest") == whole


def test_a_file_that_is_no_state_is_refused(folder):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        stream(folder, "--resume", "whole", "rest")
    assert "state" in failure.value.stderr
