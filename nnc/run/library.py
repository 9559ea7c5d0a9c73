"""The generated C API, called in this process through ctypes."""

import ctypes
import os
import tempfile
import uuid
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from nnc.build.elf import require_whole
from nnc.emit import TYPE_CODES, max_rank
from nnc.errors import Error
from nnc.ir import Array, Port, TensorType
from nnc.run.placement import GpuChoice, Placement

_DEVICE_ERROR = 7
_LARGEST_EXTENT = 2**31 - 1


class _Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int),
        ("affinity", c_uint64),
        ("arena", c_void_p),
        ("arena_size", c_size_t),
        ("weights_file", c_char_p),
        ("parallel_for", c_void_p),
        ("parallel_for_context", c_void_p),
        ("cpu_fallback", c_int),
        ("opencl_device", c_char_p),
        ("opencl_cache", c_char_p),
        ("seed", c_uint64),
    )


class Library:
    """A shared library and one `N_model` of it. A session calls it from one thread at a time."""

    where, emulated = "this machine", False

    def __init__(
        self,
        path: Path,
        name: str,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        placement: Placement,
        weights: Path | None,
        gpu: GpuChoice | None = None,
        seed: int = 0,
    ) -> None:
        self._name = name
        self._library = _load(path)
        self._model = c_void_p()
        try:
            self._run = self._function("run", c_int)
            self._last_error = self._function("last_error", c_char_p)
            options = _Options(ctypes.sizeof(_Options), placement.threads, placement.mask, seed=seed)
            options.weights_file = weights and os.fsencode(weights)
            if gpu:
                options.cpu_fallback = gpu.cpu_fallback
                options.opencl_device = None if gpu.device is None else os.fsencode(gpu.device)
            if status := self._function("create", c_int)(byref(options), byref(self._model)):
                raise Error(self._failure().message, gpu.hint if gpu and status == _DEVICE_ERROR else None)
        except Error:
            _unload(self._library)
            raise
        rank = max_rank(port.shape for port in (*inputs, *outputs))
        described = _describe(inputs, rank), _describe(outputs, rank)
        self._tensors = [*described[0], *described[1]]
        self._arguments = self._model, described[0], c_size_t(len(inputs)), described[1], c_size_t(len(outputs))

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self._point_at(inputs, outputs)
        if self._run(*self._arguments):
            raise self._failure()

    def declare(self, inputs: Sequence[Array]) -> None:
        """With sizes: the shapes of the next run's inputs, whose ranks are right."""
        for tensor, array in zip(self._tensors, inputs, strict=False):
            tensor.size = array.nbytes
            is_plain = 0 < array.size <= _LARGEST_EXTENT
            tensor.shape[: array.ndim] = array.shape if is_plain else [min(n, _LARGEST_EXTENT) for n in array.shape]

    def output_shapes(self) -> list[list[int]]:
        """With sizes: those of the last run, which filled the start of each output."""
        return [tensor.shape[: tensor.rank] for tensor in self._arguments[3]]

    def bound_to(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        """`run` on these arrays, for calling many times. The caller keeps them alive."""
        self._point_at(inputs, outputs)
        model, reads, read_count, writes, write_count = self._arguments
        reads, writes = (type(tensors).from_buffer_copy(tensors) for tensors in (reads, writes))
        call = partial(self._run, model, reads, read_count, writes, write_count)

        def run() -> None:
            if call():
                raise self._failure()

        return run

    def time(self, inputs: Sequence[Array], outputs: Sequence[Array], runs: int) -> list[float]:
        self._point_at(inputs, outputs)
        seconds = []
        for _ in range(runs):
            start = perf_counter()
            status = self._run(*self._arguments)
            seconds.append(perf_counter() - start)
            if status:
                raise self._failure()
        return seconds

    def profile(self, count: int) -> list[int]:
        return list(self._function("profile", POINTER(c_int64))(self._model)[:count])

    def opencl_device(self) -> tuple[str | None, str]:
        """Before the first run: the device's name, or else why the instance fell back to the CPU."""
        name = self._function("opencl_device", c_char_p)(self._model)
        return name and name.decode(errors="replace"), self._failure().message

    def reset(self) -> None:
        self._function("reset", None)(self._model)

    def current_state_size(self) -> int:
        return int(self._function("current_state_size", c_size_t)(self._model))

    def save_state(self, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        if self._function("save_state", c_int)(self._model, buffer, c_size_t(size)):
            raise self._failure()
        return buffer.raw

    def restore_state(self, saved: bytes) -> None:
        if self._function("restore_state", c_int)(self._model, c_char_p(saved), c_size_t(len(saved))):
            raise self._failure()

    def close(self) -> None:
        self._function("destroy", None)(self._model)
        _unload(self._library)

    def _point_at(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        for tensor, array in zip(self._tensors, (*inputs, *outputs), strict=True):
            try:
                tensor.data = ctypes.addressof(c_char.from_buffer(array.data))
            except (TypeError, ValueError):  # Read-only or empty. This way is several times slower.
                tensor.data = array.ctypes.data

    def _function(self, suffix: str, result: Any) -> Any:
        """Without `argtypes`, which cost time on every call: pass only ctypes objects."""
        try:
            function = self._library[f"{self._name}_{suffix}"]
        except AttributeError:
            raise Error(f"the library has no {self._name}_{suffix}", "compile the model again") from None
        function.restype = result
        return function

    def _failure(self) -> Error:
        return Error(self._last_error(self._model).decode(errors="replace"))


def _describe(ports: Sequence[Port], rank: int) -> Any:
    """An array of `N_tensor` that lacks only the data."""

    class Tensor(ctypes.Structure):
        _fields_ = (
            ("data", c_void_p),
            ("size", c_size_t),
            ("type", c_int32),
            ("rank", c_int32),
            ("shape", c_int32 * rank),
        )

    def tensor(port: Port) -> Tensor:
        type_ = TensorType(port.shape, port.dtype)
        return Tensor(None, type_.nbytes, TYPE_CODES[port.dtype.name], type_.rank, type_.largest_shape)

    return (Tensor * len(ports))(*map(tensor, ports))


def _load(path: Path) -> ctypes.CDLL:
    """Under a name never used before: for a name that it knows, dlopen returns the old library, whatever the file."""
    require_whole(path)
    with tempfile.TemporaryDirectory(prefix="nnc-") as folder:
        alias = Path(folder, f"{uuid.uuid4().hex}.so")
        alias.symlink_to(path)
        try:
            return ctypes.CDLL(str(alias))
        except OSError as problem:
            reason = str(problem).removeprefix(f"{alias}: ")
            raise Error(f"cannot load {path}: {reason}", "compile the model again") from None


def _unload(library: ctypes.CDLL) -> None:
    ctypes.CDLL(None).dlclose(c_void_p(library._handle))
