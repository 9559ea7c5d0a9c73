"""Language models behind one interface. Each keeps its cache of keys and values from one call to the next."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

import nnc
from benchmarks.language.exports import required
from benchmarks.peers import Array


class Engine(Protocol):
    def reset(self) -> None:
        """Empties the cache."""

    def feed(self, tokens: Array) -> Array:
        """The logits of the positions that it computes, a row for each, valid until the next call."""


def _inputs(tokens: Array, past: int, names: list[str]) -> dict[str, Array]:
    total = past + len(tokens)
    arrays = {"input_ids": tokens[None], "attention_mask": np.ones((1, total), np.int64)}
    if "position_ids" in names:
        arrays["position_ids"] = np.arange(past, total)[None]
    return arrays


class Nnc:
    def __init__(self, artifact: nnc.Artifact, threads: int) -> None:
        self._session = artifact.session(threads=threads)
        self._names = [port.name for port in artifact.inputs]
        self._past = 0

    def reset(self) -> None:
        self._session.reset()
        self._past = 0

    def feed(self, tokens: Array) -> Array:
        logits: Array = self._session.run(_inputs(tokens, self._past, self._names))[0][0]
        self._past += len(tokens)
        return logits


class OnnxRuntime:
    """It computes the logits of every position, as the file says.

    With a `capacity` in tokens, past and present share one buffer, as in onnxruntime-genai's generator. Only a model
    with GroupQueryAttention allows that.
    """

    def __init__(self, model: Path, threads: int, head_size: int, capacity: int | None = None) -> None:
        ort = required("onnxruntime")
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
        options.enable_mem_pattern = False  # It would plan anew for each length of the cache.
        self._session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [port.name for port in self._session.get_inputs()]
        self._vocabulary = self._session.get_outputs()[0].shape[-1]
        self._start = {
            port.name: np.zeros((1, port.shape[1], capacity or 0, head_size), np.float32)
            for port in self._session.get_inputs()
            if port.name.startswith("past_key_values")
        }
        self._presents = [name.replace("past_key_values", "present") for name in self._start]
        self._logits: dict[int, Array] = {}  # By the number of tokens.
        self._binding = self._session.io_binding() if capacity else None
        if self._binding:
            for (past, buffer), present in zip(self._start.items(), self._presents, strict=True):
                self._binding.bind_input(past, *_place(buffer))
                self._binding.bind_output(present, *_place(buffer))
        self.reset()

    def reset(self) -> None:
        self._past, self._cache = 0, self._start

    def feed(self, tokens: Array) -> Array:
        arrays = _inputs(tokens, self._past, self._names)
        self._past += len(tokens)
        logits: Array
        if self._binding:
            if len(tokens) not in self._logits:
                self._logits[len(tokens)] = np.empty((1, len(tokens), self._vocabulary), np.float32)
            logits = self._logits[len(tokens)]
            for name, array in arrays.items():
                self._binding.bind_cpu_input(name, array)
            self._binding.bind_output("logits", *_place(logits))
            self._session.run_with_iobinding(self._binding)
        else:
            logits, *presents = self._session.run(["logits", *self._presents], arrays | self._cache)
            self._cache = dict(zip(self._start, presents, strict=True))
        return logits.reshape(len(tokens), -1)


def _place(array: Array) -> tuple[Any, ...]:
    return "cpu", 0, array.dtype.type, array.shape, array.ctypes.data


class LlamaCpp:
    """Through its C API, with its default settings. It computes the last position's logits alone."""

    def __init__(self, model: Path, threads: int, capacity: int) -> None:
        llama = self._llama = required("llama_cpp")
        required("llama_cpp._logger").set_verbose(False)
        llama.llama_backend_init()
        self._model = llama.llama_model_load_from_file(bytes(model), llama.llama_model_default_params())
        if not self._model:
            raise nnc.Error(f"llama.cpp cannot load {model}", "delete it, so that it is made again")
        settings = llama.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = capacity, threads, threads
        self._context = llama.llama_init_from_model(self._model, settings)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self._model))

    def reset(self) -> None:
        self._llama.llama_memory_clear(self._llama.llama_get_memory(self._context), False)

    def feed(self, tokens: Array) -> Array:
        llama, ids = self._llama, np.ctypeslib.as_ctypes(tokens.astype(np.int32))
        if status := llama.llama_decode(self._context, llama.llama_batch_get_one(ids, len(tokens))):
            raise nnc.Error(f"llama_decode failed with the status {status}")
        return np.ctypeslib.as_array(llama.llama_get_logits_ith(self._context, -1), (1, self._vocabulary))


def greedy_tokens(engine: Engine, prompt: Array, count: int) -> list[int]:
    engine.reset()
    tokens: list[int] = []
    while len(tokens) < count:
        tokens.append(int(engine.feed(np.array(tokens[-1:]) if tokens else prompt)[-1].argmax()))
    return tokens


def perplexity(engine: Engine, windows: Array, chunk: int) -> float:
    """Each window starts from an empty cache, and all its tokens but the first are predicted."""
    losses = []
    for window in windows:
        engine.reset()
        for start in range(0, len(window) - 1, chunk):
            following = window[start + 1 : start + 1 + chunk]
            logits = engine.feed(window[start : start + len(following)])
            logits = logits - logits.max(-1, keepdims=True)
            losses.append(np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(following)), following])
    return float(np.exp(np.concatenate(losses).mean(dtype=np.float64)))
