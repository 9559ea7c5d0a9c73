"""A text-to-speech voice, as published: the number of phonemes is a size, and the data decides the audio's length."""

import numpy as np
import onnx
import pytest

import nnc
from tests.support.environment import package
from tests.support.onnx_models import onnx_runtime_session

VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SIZES = {"batch_size": 1, "phonemes": (1, 512), "/Range_output_0": (1, 2048)}  # The last counts frames of 256 samples.


def utterance(length, noise=0):
    """Seeded phonemes with pads between them, and the marks for the start and the end."""
    ids = np.random.default_rng(length).integers(14, 60, length)
    ids[1::2], ids[0], ids[-1] = 0, 1, 2
    scales = np.float32([0.667 * noise, 1, 0.8 * noise])
    return {"input": ids[None], "input_lengths": np.array([length]), "scales": scales}


@pytest.mark.slow
def test_it_speaks_as_under_onnx_runtime(tmp_path):
    path = package("huggingface_hub", "huggingface_hub").hf_hub_download(*VOICE)
    reference = onnx_runtime_session(onnx.load(path))
    with nnc.compile(nnc.load(path, sizes=SIZES), tmp_path / "voice").session() as session:
        for length in 201, 3, 41:
            (got,), (want,) = session.run(utterance(length)), reference.run(None, utterance(length))
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-3, strict=True)
        (noisy,) = session.run(utterance(41, noise=1))
    assert not np.array_equal(noisy, got) and 0.5 < noisy.std() / got.std() < 2
