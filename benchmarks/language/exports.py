"""The model files. Each is fetched or exported by its makers' own tools on first use, and kept in a cache folder."""

import gzip
import sys
import venv
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import nnc
from benchmarks.peers import Array
from benchmarks.processes import Command, output_of

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHISPER = "openai/whisper-tiny"

_INSTALL = "pip install -e '.[language]'"
_TEXT = Path("/usr/share/dictd/devil.dict.dz")  # Ambrose Bierce's The Devil's Dictionary, of 1911.


def required(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise nnc.Error(f"{module} is not installed", _INSTALL) from None


@dataclass(frozen=True)
class Exports:
    cache: Path
    llama_cpp: Path | None = None  # Its sources, for the converter.

    def smollm2(self) -> Path:
        """The folder of the original weights and tokenizer."""

        def download(folder: Path) -> None:
            hub = required("huggingface_hub")
            try:
                hub.snapshot_download(SMOLLM2, local_dir=folder, allow_patterns=["*.json", "*.safetensors", "*.txt"])
            except Exception as failure:  # Its own exception types, and its HTTP client's.
                raise nnc.Error(f"cannot download {SMOLLM2}: {failure}") from None

        return self._cached("smollm2-hf", download)

    def smollm2_int4(self) -> Path:
        def build(folder: Path) -> None:
            options: Command = ["-i", self.smollm2(), "-o", folder, "-p", "int4", "-e", "cpu"]
            options += ["-c", folder.with_name("scratch")]
            # The builder needs transformers 5, while Optimum and llama.cpp's converter need 4.
            python = _environment(folder.with_name("builder"), "onnxruntime-genai", "onnx-ir", "transformers>=5")
            _python("-m", "onnxruntime_genai.models.builder", *options, python=python)

        return self._cached("smollm2-int4", build) / "model.onnx"

    def smollm2_float(self) -> Path:
        return self._optimum("smollm2-float", SMOLLM2, "text-generation-with-past") / "model.onnx"

    def whisper(self) -> Path:
        """The folder of the encoder and the decoders."""
        return self._optimum("whisper-tiny", WHISPER, "automatic-speech-recognition-with-past", "--no-post-process")

    def smollm2_gguf(self) -> Path:
        def convert(path: Path) -> None:
            if not self.llama_cpp:
                raise nnc.Error(
                    f"{path.name} is not made yet", "name the folder of llama.cpp's sources with --llama-cpp"
                )
            llama, halves = required("llama_cpp"), path.with_name("f16.gguf")
            _python(self.llama_cpp / "convert_hf_to_gguf.py", self.smollm2(), "--outtype", "f16", "--outfile", halves)
            settings = llama.llama_model_quantize_default_params()
            settings.ftype = llama.LLAMA_FTYPE_MOSTLY_Q4_0
            if llama.llama_model_quantize(bytes(halves), bytes(path), settings):
                raise nnc.Error("llama.cpp cannot quantize the model")

        return self._cached("smollm2-q4_0.gguf", convert)

    def tokens(self) -> Array:
        """A public-domain text, in SmolLM2's tokens."""

        def tokenize(path: Path) -> None:
            if not _TEXT.exists():
                raise nnc.Error(f"{_TEXT} does not exist", "apt-get install dict-devil")
            text = " ".join(gzip.decompress(_TEXT.read_bytes()).decode().split())
            tokenizer = required("tokenizers").Tokenizer.from_file(str(self.smollm2() / "tokenizer.json"))
            np.save(path, np.array(tokenizer.encode(text[text.index("ABASEMENT") :]).ids, np.int64))

        tokens: Array = np.load(self._cached("smollm2-tokens.npy", tokenize))
        return tokens

    def _optimum(self, name: str, model: str, task: str, *options: str) -> Path:
        command = ["-m", "optimum.commands.optimum_cli", "export", "onnx", "-m", model, "--task", task, *options]
        return self._cached(name, lambda folder: _python(*command, folder))

    def _cached(self, name: str, make: Callable[[Path], None]) -> Path:
        """It gets its name only once it is whole."""
        if not (path := self.cache / name).exists():
            print(f"making {path}", file=sys.stderr)
            self.cache.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self.cache) as scratch:
                make(Path(scratch, name))
                Path(scratch, name).rename(path)
        return path


def _environment(folder: Path, *requirements: str) -> Path:
    """The Python of a new virtual environment, which has these packages on top of the running one's."""
    venv.create(folder, with_pip=True, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "outer.pth").write_text("\n".join(sys.path))
    output_of([folder / "bin/python", "-m", "pip", "install", *requirements], f"install {', '.join(requirements)}")
    return folder / "bin/python"


def _python(*arguments: str | Path, python: str | Path = sys.executable) -> None:
    output_of([python, *arguments], "export a model", f"it needs the Hugging Face hub, and {_INSTALL}")
