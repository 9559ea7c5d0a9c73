"""The generated project: which files it has, and what each template is told."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nnc import c_api
from nnc.backends.cpp import comment, string_literal
from nnc.c_api import TYPE_CODES
from nnc.emit.custom import HEADER as CUSTOM_HEADER
from nnc.emit.custom import CustomCode
from nnc.emit.interface import (
    MAX_THREADS,
    check_library_name,
    max_rank,
    pixel_inputs,
    python_module_name,
    python_port,
    view_ports,
)
from nnc.emit.module import Module, module_templates
from nnc.emit.network import Network
from nnc.emit.self_test import SelfTest
from nnc.emit.sizes import SizeTables
from nnc.emit.storage import Footprint, Storage
from nnc.errors import Unsupported, require_known
from nnc.ir import ALIGNMENT
from nnc.resources import CPP_RUNTIME, TEMPLATES, TOOLCHAINS
from nnc.scheduling import trace_events
from nnc.sequence import Sequence
from nnc.targets import Target
from nnc.targets.boards import BOARDS
from nnc.version import __version__
from nnc.weights.store import weights_digest, write_weights

if TYPE_CHECKING:
    import jinja2

EMIT_KINDS = ("source", "static", "shared")
WEIGHTS_MODES = ("embedded", "file")

# Code reaches its data with signed 32-bit offsets.
_MOST_EMBEDDED_BYTES = 2_000_000_000
_MOST_BYTES_ON_32_BITS = 2**31 - 1

_BOARD_FILES = ("board/board.h", "board/board.ld", "board/semihosting.c", "board/startup.c")

_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
_CMAKE_INCLUDE = re.compile(r'^include\("\$\{CMAKE_CURRENT_LIST_DIR}/([^"]+)"', re.MULTILINE)


@dataclass(frozen=True)
class Project:
    """The choices that shape a generated project, and the names of its files."""

    name: str
    target: Target
    emit: str = "source"
    weights_mode: str = "embedded"
    profiling: bool = False
    self_test: SelfTest | None = None
    error_texts: bool = True
    footprint: Footprint | None = None  # For a microcontroller, once it is built.

    def __post_init__(self) -> None:
        check_library_name(self.name)
        require_known("kind of output", self.emit, EMIT_KINDS)
        require_known("weights mode", self.weights_mode, WEIGHTS_MODES)
        if self.target.system == "bare" and self.emit == "shared":
            raise Unsupported(f"{self.target.name} cannot load a shared library", "use --emit static or --emit source")
        if self.target.system == "bare" and self.weights_mode == "file":
            raise Unsupported(
                f"{self.target.name} has no files, so it cannot take --weights-mode file",
                f"leave it out; {self.name}_WEIGHTS_SECTION puts embedded weights into any memory",
            )

    def storage(self, sequence: Sequence) -> Storage:
        return Storage(sequence, self.target, self.profiling, self.error_texts)

    @property
    def library(self) -> str | None:
        return {"static": f"lib{self.name}.a", "shared": self.module or f"lib{self.name}.so"}.get(self.emit)

    @property
    def module(self) -> str | None:
        """For WebAssembly, what takes the place of a shared library."""
        return f"{self.name}.wasm" if self.target.system == "wasm" else None

    @property
    def products(self) -> list[str]:
        """The files that the build makes."""
        return list(dict.fromkeys(filter(None, (self.library, self.module, self.example)))) if self.library else []

    @property
    def example(self) -> str:
        return f"{self.name}_example"

    @property
    def weights(self) -> str:
        return f"{self.name}_weights.bin"


def write_project(sequence: Sequence, project: Project, folder: Path) -> list[str]:
    """Write the sources into `folder`, and return their paths within it."""
    embedded = project.weights_mode == "embedded"
    if embedded and sequence.weights.stored_size > _MOST_EMBEDDED_BYTES:
        raise Unsupported(
            f"{sequence.weights.stored_size:,} bytes of weights are too many to embed", "use --weights-mode file"
        )
    if project.target.pointer_bits == 32:
        _require_32_bit_sizes(sequence, project.target)
    name, network, target = project.name, Network(sequence), project.target
    api_headers = [
        "model/model.h",
        "model/heap_memory.h" if target.has_heap else "model/static_memory.h",
        "model/many_threads.h" if target.has_threads else "model/one_thread.h",
    ]
    simd_header = f"simd/{project.target.instruction_set.name}.h"
    facts = {
        "N": name,
        "project": project,
        "embedded": embedded,
        "inputs": view_ports("INPUT", sequence.inputs),
        "outputs": view_ports("OUTPUT", sequence.outputs),
        "pixels": pixel_inputs(sequence),
        "tables": SizeTables(sequence),
        "type_codes": TYPE_CODES,
        "type_sizes": [np.dtype(name).itemsize for name in TYPE_CODES],
        "max_rank": max_rank(tensor.type.shape for tensor in (*sequence.inputs, *sequence.outputs)),
        "max_threads": MAX_THREADS if target.has_threads else 1,
        "has_heap": target.has_heap,
        "has_threads": target.has_threads,
        "api_headers": api_headers,
        "storage": project.storage(sequence),
        "port_offsets": sequence.port_offsets,
        "has_places": bool(sequence.arena.ports),
        "alignment": ALIGNMENT,
        "arena": sequence.arena,
        "state": sequence.state,
        "call_count": len(sequence.calls),
        "weights_size": sequence.weights.stored_size,
        "prepared_weights_size": sequence.weights.prepared_size,
        "unpacked_weights_size": sequence.weights.unpacked_size,
        "weights_checksum": f"0x{write_weights(sequence.weights, folder / project.weights):016x}",
        "network": network,
        "device": network.device,
        "prediction": sequence.prediction,
        "simd_header": simd_header,
    }
    templates = {
        f"{name}.h": "api.h.j2",
        f"{name}.cpp": "api.cpp.j2",
        f"{name}_network.cpp": "network.cpp.j2",
        f"{project.example}.c": "example.c.j2",
        "example/self_test.h": "example/self_test.h.j2",
        "example/serve.h": "example/serve.h.j2",
        "example/tensors.h": "example/tensors.h.j2",
        "CMakeLists.txt": "CMakeLists.txt.j2",
        "runtime/target.h": "target.h.j2",
    }
    if embedded:
        templates[Path(project.weights).stem] = "weights.j2"
        facts["weights_digest"] = weights_digest(folder / project.weights)
    if project.module:
        templates |= module_templates(name)
        facts["module"] = Module(sequence, embedded)
    elif project.emit == "shared":
        facts["python_module"] = python_module = python_module_name(name)
        templates[f"{python_module}.py"] = "python.py.j2"
        facts |= {"sequence": sequence, "python_binding": Path(c_api.__file__).read_text(encoding="utf-8")}
    if board := BOARDS.get(target.name):
        templates |= {f"{project.example}.c": "firmware.c.j2"} | {path: f"{path}.j2" for path in _BOARD_FILES}
        facts["board"] = board
    if network.device:
        templates[f"{name}_opencl.h"] = "opencl.h.j2"
    files = {path: _render(template, **facts) for path, template in templates.items()}
    files |= {unit.path: _render("kernels.cpp.j2", **facts, unit=unit) for unit in network.units}

    needed = network.headers.union(*(unit.headers for unit in network.units))
    headers = _with_includes([*api_headers, target.platform_header, *needed], CPP_RUNTIME)
    if any("NNC_SIMD_HEADER" in text for text in headers.values()):
        headers |= _with_includes([simd_header], CPP_RUNTIME)
    files |= {f"runtime/{path}": text for path, text in headers.items()}
    files |= _custom_files(network.custom, name) | _toolchain_files(project.target)
    if prediction := sequence.prediction:
        files[f"{name}_schedule.json"] = json.dumps({"traceEvents": trace_events(prediction.spans, "predicted")})
    _write(files, folder)
    return sorted([*files, project.weights])


def write_custom_library(custom: CustomCode, name: str, target: Target, folder: Path) -> None:
    """A project for custom operators alone, whose library exports a function for each call."""
    build = _render("custom_library.cmake.j2", N=name, target=target, units=custom.units.values())
    _write({"CMakeLists.txt": build} | _custom_files(custom, name) | _toolchain_files(target), folder)


def cmake_flags(target: Target) -> str:
    """The statements that set NNC_KERNEL_FLAGS, which zig spells in its own way."""
    usual, zig = (f"set(NNC_KERNEL_FLAGS {' '.join(each)})" for each in (target.kernel_flags, target.zig_kernel_flags))
    return usual if usual == zig else f'{usual}\nif(CMAKE_CXX_COMPILER MATCHES "zig[^/]*$")\n  {zig}\nendif()'


def _custom_files(custom: CustomCode, name: str) -> dict[str, str]:
    files = {}
    for unit in custom.units.values():
        files[unit.path] = _render("custom.c.j2", N=name, unit=unit)
        files[f"custom/{CUSTOM_HEADER}"] = (CPP_RUNTIME / CUSTOM_HEADER).read_text(encoding="utf-8")
        # Surrogates carry the bytes of a source that is not UTF-8.
        files |= {f"custom/{unit.name}/{p}": text.decode(errors="surrogateescape") for p, text in unit.files.items()}
    return files


def _toolchain_files(target: Target) -> dict[str, str]:
    files = _with_includes(target.toolchain_files, TOOLCHAINS, _CMAKE_INCLUDE)
    return {f"toolchains/{name}": text for name, text in files.items()}


def _write(files: dict[str, str], folder: Path) -> None:
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode(errors="surrogateescape"))


def _require_32_bit_sizes(sequence: Sequence, target: Target) -> None:
    ports = sum(tensor.type.nbytes for tensor in (*sequence.inputs, *sequence.outputs))
    weights = sequence.weights.size + sequence.weights.prepared_size
    if (total := sequence.arena.size + weights + sequence.state.memory_bytes + ports) > _MOST_BYTES_ON_32_BITS:
        raise Unsupported(
            f"the weights, the arena and the tensors take {total:,} bytes, too many for the 32-bit {target.name}",
            "use smaller input shapes, --optimize memory or a 64-bit target",
        )


def _render(template: str, **facts: object) -> str:
    return _environment().get_template(template).render(facts)


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Running an artifact does not need it.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment=comment, string_literal=string_literal, python_port=python_port)
    generated = f"Generated by nnc {__version__}: compiling the model again replaces it."
    environment.globals.update(version=__version__, generated=generated, cmake_flags=cmake_flags)
    return environment


def _with_includes(roots: Iterable[str], folder: Path, include: re.Pattern[str] = _INCLUDE) -> dict[str, str]:
    """The text of `roots` and of all that they include, by their paths within `folder`."""
    files: dict[str, str] = {}
    pending = list(roots)
    while pending:
        if (path := pending.pop()) not in files:
            files[path] = (folder / path).read_text(encoding="utf-8")
            pending += include.findall(files[path])
    return files
