"""The measurements. Each yields the rows of a table, its heading first, and raises if nnc's result is wrong."""

import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

import numpy as np

import nnc
from benchmarks.accuracy import nnc_limit
from benchmarks.language.compiling import cold_cost, compile_command
from benchmarks.language.engines import Engine, LlamaCpp, Nnc, OnnxRuntime, greedy_tokens, perplexity
from benchmarks.language.exports import Exports
from benchmarks.peers import Array
from benchmarks.processes import ROOT, Command
from benchmarks.race import NNC, race
from benchmarks.tables import digits
from benchmarks.timing import against_fastest, time_rounds
from benchmarks.workloads import Workload

Rows = Iterator[list[str]]

ORT, LLAMA_CPP = "ONNX Runtime", "llama.cpp"
PROMPT, DECODED = 128, 32
WINDOWS, WINDOW = 4, 1024
GREEDY = 64
HEAD_SIZE = 64
# Of an engine's logits with ONNX Runtime's. llama.cpp's weights are rounded in another way.
_LEAST_CORRELATION = {NNC: 0.99, LLAMA_CPP: 0.8}

_CACHE = ["--state", "past_key_values.*=present.*", "--size", "batch_size=1", "--size", f"sequence_length=1..{PROMPT}"]
_CACHE += ["--size", "past_sequence_length=0..2047"]
_INT4 = [*_CACHE, "--size", "total_sequence_length=past_sequence_length+sequence_length"]
_INT4 += ["--size", f"kv_cache_dim={HEAD_SIZE}"]
_LAST = ["--last-position", "logits"]
_LIBRARIES: dict[str, tuple[Callable[[Exports], Path], list[str]]] = {
    "int4": (Exports.smollm2_int4, [*_INT4, *_LAST]),
    "int4-all-logits": (Exports.smollm2_int4, _INT4),
    "float": (Exports.smollm2_float, [*_CACHE, *_LAST]),
    "encoder": (lambda exports: exports.whisper() / "encoder_model.onnx", ["--size", "batch_size=1"]),
}


@dataclass
class Bench:
    exports: Exports
    artifacts: Path
    threads: Sequence[int] = (1,)
    rounds: int = 7
    reuses: bool = False  # The libraries of an earlier run.
    compiled: set[str] = field(default_factory=set)

    def command(self, name: str) -> Command:
        model, flags = _LIBRARIES[name]
        return compile_command(model(self.exports), self.artifacts / name, flags)

    def library(self, name: str) -> nnc.Artifact:
        if name not in self.compiled and not (self.reuses and (self.artifacts / name).exists()):
            if subprocess.run(self.command(name), cwd=ROOT, stdout=subprocess.DEVNULL).returncode:
                raise nnc.Error("nnc compile failed")
            self.compiled.add(name)
        return nnc.Artifact.open(self.artifacts / name)


def compiling(bench: Bench) -> Rows:
    yield ["SmolLM2 int4", "File (MB)", "Library (MB)", "Ratio", "Compiling (s)", "CPU time (s)", "Peak memory (MB)"]
    cost = cold_cost(bench.command("int4"))
    bench.compiled.add("int4")
    sizes = _sizes(bench.exports.smollm2_int4(), bench.library("int4"))
    yield [NNC, *sizes, digits(cost.seconds), digits(cost.cpu_seconds), digits(cost.peak_bytes / 1e6)]


def speed(bench: Bench) -> Rows:
    yield ["SmolLM2 int4, tokens a second", "Threads", NNC, ORT, LLAMA_CPP, f"nnc / {ORT}", f"nnc / {LLAMA_CPP}"]
    tokens, capacity = bench.exports.tokens(), PROMPT + DECODED
    for threads in bench.threads:
        engines: dict[str, Engine] = {
            NNC: Nnc(bench.library("int4"), threads),
            ORT: OnnxRuntime(bench.exports.smollm2_int4(), threads, HEAD_SIZE, capacity),
            LLAMA_CPP: LlamaCpp(bench.exports.smollm2_gguf(), threads, capacity),
        }
        _check(engines, tokens)
        prompts = {name: partial(_prompt, engine, tokens) for name, engine in engines.items()}
        yield [f"Prompt of {PROMPT}", str(threads), *_rates(time_rounds(prompts, bench.rounds), PROMPT)]
        steps = {name: _decoding(engine, tokens) for name, engine in engines.items()}
        yield ["Decoding", str(threads), *_rates(time_rounds(steps, bench.rounds), 1)]


def all_logits(bench: Bench) -> Rows:
    yield ["SmolLM2 int4, tokens a second", "Threads", NNC, ORT, f"nnc / {ORT}"]
    tokens = bench.exports.tokens()
    for threads in bench.threads:
        engines: dict[str, Engine] = {
            NNC: Nnc(bench.library("int4-all-logits"), threads),
            ORT: OnnxRuntime(bench.exports.smollm2_int4(), threads, HEAD_SIZE, PROMPT + DECODED),
        }
        _check(engines, tokens)
        prompts = {name: partial(_prompt, engine, tokens) for name, engine in engines.items()}
        yield [f"Prompt of {PROMPT}, all logits", str(threads), *_rates(time_rounds(prompts, bench.rounds), PROMPT)]


def perplexities(bench: Bench) -> Rows:
    yield ["SmolLM2 int4", NNC, ORT, "Difference"]
    windows, threads = bench.exports.tokens()[: WINDOWS * WINDOW].reshape(WINDOWS, WINDOW), max(bench.threads)
    own = perplexity(Nnc(bench.library("int4-all-logits"), threads), windows, PROMPT)
    theirs = perplexity(OnnxRuntime(bench.exports.smollm2_int4(), threads, HEAD_SIZE, WINDOW), windows, PROMPT)
    yield [f"Perplexity on {windows.size:,} tokens", f"{own:.2f}", f"{theirs:.2f}", f"{own / theirs - 1:+.2%}"]
    if not abs(own / theirs - 1) <= 0.01:
        raise nnc.Error(f"nnc's perplexity, {own:.2f}, is not within 1% of {ORT}'s, {theirs:.2f}")


def greedy(bench: Bench) -> Rows:
    yield ["SmolLM2 float32", "File (MB)", "Library (MB)", "Ratio", f"Greedy tokens equal to {ORT}'s"]
    model, library, threads = bench.exports.smollm2_float(), bench.library("float"), max(bench.threads)
    prompt = bench.exports.tokens()[:PROMPT]
    own = greedy_tokens(Nnc(library, threads), prompt, GREEDY)
    theirs = greedy_tokens(OnnxRuntime(model, threads, HEAD_SIZE), prompt, GREEDY)
    yield [NNC, *_sizes(model, library), f"{np.equal(own, theirs).sum()} of {GREEDY}"]
    if own != theirs:
        raise nnc.Error(f"nnc's greedy tokens are {own}, and {ORT}'s are {theirs}")


def whisper(bench: Bench) -> Rows:
    names = [NNC, ORT, "OpenVINO"]
    yield ["Whisper-tiny", "Threads", *(f"{name} (ms)" for name in names), "Ratio", "nnc's error", "Arena (MB)"]
    workload = Workload("encoder", {"onnx": bench.exports.whisper() / "encoder_model.onnx"}, "onnx")
    library = bench.library("encoder")
    features = [np.random.default_rng(1).uniform(-1, 1, (1, 80, 3000)).astype(np.float32)]
    for threads in bench.threads:
        entry = race(workload, library, features, threads, bench.rounds, nnc_limit([]))
        engines = entry["engines"]
        times = [digits(engines[name]["seconds"] * 1e3) if name in engines else "-" for name in names]
        arena = library.manifest["arena_bytes"] + (threads - 1) * library.manifest["arena_bytes_per_extra_thread"]
        error = f"{engines[NNC]['error']:.1e}"
        yield ["Encoder", str(threads), *times, f"{entry['ratio']:.2f}", error, digits(arena / 1e6)]


PARTS: dict[str, Callable[[Bench], Rows]] = {
    "compile": compiling,
    "speed": speed,
    "all-logits": all_logits,
    "perplexity": perplexities,
    "greedy": greedy,
    "whisper": whisper,
}


def _prompt(engine: Engine, tokens: Array) -> Array:
    engine.reset()
    return engine.feed(tokens[:PROMPT])


def _decoding(engine: Engine, tokens: Array) -> Callable[[], object]:
    """A call decodes one token. Every DECODED-th one starts over with the prompt, and the median drops its time."""
    positions = cycle(range(PROMPT, PROMPT + DECODED))

    def step() -> Array:
        if (position := next(positions)) == PROMPT:
            _prompt(engine, tokens)
        return engine.feed(tokens[position : position + 1])

    return step


def _check(engines: Mapping[str, Engine], tokens: Array) -> None:
    """The logits after the prompt, and after one more token."""
    logits = {}
    for name, engine in engines.items():
        logits[name] = _prompt(engine, tokens)[-1].copy(), engine.feed(tokens[PROMPT : PROMPT + 1])[-1].copy()
    for name in engines.keys() - {ORT}:
        for own, expected in zip(logits[name], logits[ORT], strict=True):
            if not (correlation := np.corrcoef(own, expected)[0, 1]) >= _LEAST_CORRELATION[name]:
                raise nnc.Error(f"{name}'s logits have a correlation of only {correlation:.3f} with {ORT}'s")


def _rates(seconds: Mapping[str, Sequence[float]], tokens: int) -> list[str]:
    """Each engine's tokens a second, and nnc's lead over each peer."""
    leads = [against_fastest(seconds[NNC], {name: times}).ratio for name, times in seconds.items() if name != NNC]
    return [*(digits(tokens / median(times)) for times in seconds.values()), *(f"{lead:.2f}" for lead in leads)]


def _sizes(model: Path, artifact: nnc.Artifact) -> list[str]:
    """The file's, with its external data, the library's, and their ratio."""
    assert artifact.library
    file, library = sum(p.stat().st_size for p in model.parent.glob(f"{model.name}*")), artifact.library.stat().st_size
    return [digits(file / 1e6), digits(library / 1e6), f"{library / file:.2f}"]
