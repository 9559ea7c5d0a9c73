"""examples/whisper, built as its guide says. Its WAV reader is also tested alone."""

import struct
import subprocess
import wave

import numpy as np
import pytest

from tests.support.environment import ROOT, package, tool
from tests.support.examples import STRICT_C, exports, follow, furnished

EXAMPLE = ROOT / "examples" / "whisper"
DRIVER = r"""
#include <stdlib.h>
#include "wav.h"
int main(void) {
  struct sound sound;
  const char* problem = read_wav(stdin, 16000, &sound);
  problem ? (size_t)fputs(problem, stderr) : fwrite(sound.samples, sizeof(float), sound.count, stdout);
  free(sound.samples);
}
"""


def chunk(name, content, size=None):
    return name + struct.pack("<I", size or len(content)) + content + b"\0" * (len(content) % 2 and not size)


def wav(frames, rate=16000, kind="i2", extensible=False, encoding=None, size=None):
    """`frames` has a column for each channel, from -1 to 1."""
    channels, width = frames.shape[1], int(kind[1])
    if kind[0] == "f":
        data = frames.astype(kind).tobytes()
    else:
        whole = np.round(frames * 2.0 ** (8 * width - 1)).astype("<i4") + 128 * (width == 1)
        data = whole.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()
    encoding, frame = encoding or (3 if kind[0] == "f" else 1), channels * width
    fields = struct.pack("<HHIIHH", 0xFFFE if extensible else encoding, channels, rate, rate * frame, frame, 8 * width)
    fields += struct.pack("<HHIH14x", 22, 8 * width, 0, encoding) * extensible
    chunks = chunk(b"JUNK", b"odd") + chunk(b"fmt ", fields) + chunk(b"data", data, size)
    return chunk(b"RIFF", b"WAVE" + chunks + (b"" if size else chunk(b"LIST", b"not sound")), size)


def tone(pitch, rate):
    return 0.4 * np.sin(2 * np.pi * pitch * np.arange(rate // 5) / rate)[:, None]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wav")
    (folder / "driver.c").write_text(DRIVER)
    build = [tool("gcc", "gcc"), *STRICT_C, "driver.c", EXAMPLE / "wav.c", f"-I{EXAMPLE}", "-lm", "-o", "driver"]
    subprocess.run(build, cwd=folder, check=True)
    return lambda file: subprocess.run([folder / "driver"], input=file, capture_output=True, check=True)


@pytest.mark.parametrize(
    ("rate", "kind", "options"),
    [
        (16000, "i2", {}),
        (8000, "i1", {}),
        (44100, "i3", {"extensible": True}),
        (22050, "i4", {"size": 0xFFFFFFFF}),
        (48000, "f4", {"extensible": True}),
        (96000, "f8", {}),
    ],
)
def test_any_wav_file_becomes_mono_at_16_khz(read, rate, kind, options):
    too_high = tone(10000, rate) * (rate > 20000)
    frames = tone(1000, rate) + too_high / 2 + tone(300, rate) * [0.5, -0.5]
    samples = np.frombuffer(read(wav(frames, rate, kind, **options)).stdout, np.float32)
    assert samples.shape == (3200,)
    assert np.abs(samples - tone(1000, 16000)[:, 0])[50:-50].max() < (1e-2 if kind == "i1" else 1e-3)


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        (b"ID3 and then some music", "not a WAV file"),
        (wav(tone(1, 16000))[:40], "ends before"),
        (wav(tone(1, 16000), kind="i1", encoding=7), "compressed"),
        (wav(tone(1, 16000), rate=0), "damaged"),
        (wav(tone(1, 16000)).replace(b"fmt ", b"fact"), "missing"),
        (wav(np.zeros((0, 1))), "no samples"),
        (wav(np.full((1, 1), np.nan), kind="f4"), "finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(read, file, problem):
    assert problem in read(file).stderr.decode()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tool("espeak-ng", "espeak-ng")
    folder = furnished(tmp_path_factory.mktemp("whisper"), "whisper", {"whisper": exports().whisper()})
    assert "how are you?" in follow("speech.md", "prepare.py", folder).splitlines()[-1].lower()
    return folder


def speak(folder, text, voice="en"):
    """At 16 kHz, by another method than the example's."""
    subprocess.run(["espeak-ng", "-s", "140", "-v", voice, "-w", folder / "spoken.wav", text], check=True)
    with wave.open(str(folder / "spoken.wav")) as file:
        sound, rate = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768, file.getframerate()
    return (np.fft.irfft(np.fft.rfft(sound), len(sound) * 16000 // rate) * 16000 / rate).astype(np.float32)


def transcribe(folder, sound, *options):
    command, file = ["./transcribe", *options, "-"], wav(sound[:, None], kind="f4")
    return subprocess.run(command, cwd=folder, input=file, capture_output=True, check=True).stdout.decode()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "voice", "language"),
    [
        ("Good morning, how are you? This is speech recognition on a small computer.", "en", None),
        ("Guten Morgen, ich m\u00f6chte heute f\u00fcnf Br\u00f6tchen kaufen.", "de", "de"),
    ],
)
def test_the_tokens_are_pytorchs(folder, text, voice, language):
    transformers, sound = package("transformers", "transformers"), speak(folder, text, voice)
    processor = transformers.WhisperProcessor.from_pretrained(folder / "whisper")
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = processor(sound, sampling_rate=16000, return_tensors="pt").input_features
    (tokens,) = model.generate(features, language=language, task="transcribe").tolist()
    options = ["-l", language] if language else []
    assert len(tokens) > 10 and list(map(int, transcribe(folder, sound, "-n", *options).split())) == tokens
    assert transcribe(folder, sound, "-t", "2", *options) == processor.decode(tokens).lstrip() + "\n"


@pytest.mark.slow
def test_a_long_recording_is_cut_between_words(folder):
    first, second = speak(folder, "Good morning, how are you?"), speak(folder, "What time is it?")
    sound = np.zeros(40 * 16000, np.float32)
    sound[: len(first)], sound[29 * 16000 :][: len(second)] = first, second
    lines = transcribe(folder, sound).lower().splitlines()
    assert len(lines) == 2 and "good morning" in lines[0] and "what time is it" in lines[1]


@pytest.mark.slow
def test_the_decoders_weights_are_there_once(folder):
    files = [folder / "whisper" / f"{name}_model.onnx" for name in ("encoder", "decoder")]
    assert (folder / "transcribe").stat().st_size < sum(file.stat().st_size for file in files)


@pytest.mark.slow
def test_it_builds_for_a_raspberry_pi(folder):
    """The encoder takes minutes under QEMU, so it is only started."""
    package("ziglang", "ziglang")
    emulator = [tool("qemu-aarch64", "qemu-user"), "-L", "/usr/aarch64-linux-gnu"]
    follow("speech.md", "raspberry-pi-5", folder)
    done = subprocess.run([*emulator, "./transcribe-pi", "wav.c"], cwd=folder, capture_output=True, text=True)
    assert "not a WAV file" in done.stderr
