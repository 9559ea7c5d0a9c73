"""A compiled model's C API, called through ctypes.

Every artifact with a shared library has a copy of this file, so it needs only numpy and Python 3.7.
"""

from __future__ import annotations

import ctypes
import operator
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from ctypes import byref, c_char, c_char_p, c_int, c_int32, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np

# Part of the ABI: only ever append.
_TYPES = "float32 float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
TYPE_CODES = {name: code for code, name in enumerate(_TYPES.split(), start=1)}
LARGEST_EXTENT = 2**31 - 1
LEAST_MAX_RANK = 8
_LIBRARY_SUFFIXES = {"darwin": "dylib", "win32": "dll"}


class Error(Exception):
    """The library refused something, and says why."""


class Quantization(NamedTuple):
    """A real value is (integer - zero_point) * scale. With an axis, each of its slices has its own pair."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int | None


class Port(NamedTuple):
    """An input or an output. An extent that depends on the model's sizes is its formula, as a string."""

    name: str
    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]
    largest_shape: tuple[int, ...]
    nbytes: int  # At most.
    quantization: Quantization | None = None
    alias: str | None = None  # A second name of an input.


class Options(ctypes.Structure):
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


class Instance:
    """One `N_model`. It trusts its caller with the arrays' types, and to call from one thread at a time."""

    def __init__(self, library: ctypes.CDLL, name: str, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._library, self._name, self._model = library, name, c_void_p()
        self._run, self._last_error = self._function("run", c_int), self._function("last_error", c_char_p)
        rank = max([LEAST_MAX_RANK, *(len(port.shape) for port in (*inputs, *outputs))])
        reads, writes = _describe(inputs, rank), _describe(outputs, rank)
        self._tensors = [*reads, *writes]
        self._arguments = self._model, reads, c_size_t(len(inputs)), writes, c_size_t(len(outputs))

    def create(self, options: Options) -> int:
        """Returns the status."""
        options.size = ctypes.sizeof(options)
        return int(self._function("create", c_int)(byref(options), byref(self._model)))

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self._point_at(inputs, outputs)
        if self._run(*self._arguments):
            raise self.failure()

    def declare(self, inputs: Sequence[Any]) -> None:
        """With sizes: the shapes of the next run's inputs, whose ranks are right."""
        for k, array in enumerate(inputs):
            tensor, is_plain = self._tensors[k], 0 < array.size <= LARGEST_EXTENT
            tensor.size = array.nbytes
            tensor.shape[: array.ndim] = array.shape if is_plain else [min(n, LARGEST_EXTENT) for n in array.shape]

    def output_shapes(self) -> list[list[int]]:
        """With sizes: those of the last run, which filled the start of each output."""
        return [tensor.shape[: tensor.rank] for tensor in self._arguments[3]]

    def reset(self) -> None:
        self._function("reset", None)(self._model)

    def current_state_size(self) -> int:
        grows = hasattr(self._library, f"{self._name}_current_state_size")
        return int(self._function("current_state_size" if grows else "state_size", c_size_t)(self._model))

    def save_state(self, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        if self._function("save_state", c_int)(self._model, buffer, c_size_t(size)):
            raise self.failure()
        return buffer.raw

    def restore_state(self, saved: bytes) -> None:
        if self._function("restore_state", c_int)(self._model, c_char_p(saved), c_size_t(len(saved))):
            raise self.failure()

    def close(self) -> None:
        self._function("destroy", None)(self._model)
        unload(self._library)

    def last_error(self) -> str:
        return str(self._last_error(self._model).decode(errors="replace"))

    def failure(self) -> Exception:
        return Error(self.last_error())

    def _point_at(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        for k, array in enumerate((*inputs, *outputs)):
            try:
                self._tensors[k].data = ctypes.addressof(c_char.from_buffer(array.data))
            except (TypeError, ValueError):  # Read-only or empty. This way is several times slower.
                self._tensors[k].data = array.ctypes.data

    def _function(self, suffix: str, result: Any) -> Any:
        """Without `argtypes`, which cost time on every call: pass only ctypes objects."""
        function = self._library[f"{self._name}_{suffix}"]
        function.restype = result
        return function


def unload(library: ctypes.CDLL) -> None:
    """Or else its path would keep giving this library, even after the file is replaced."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.FreeLibrary(c_void_p(library._handle))
    else:
        ctypes.CDLL(None).dlclose(c_void_p(library._handle))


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

    tensors = (Tensor(None, x.nbytes, TYPE_CODES[x.dtype.name], len(x.shape), x.largest_shape) for x in ports)
    return (Tensor * len(ports))(*tensors)


def conversion_problem(array: Any, dtype: np.dtype[Any]) -> str | None:
    """Floats may change their precision, and integers their width if no value changes. Nothing else converts."""
    if array.dtype.kind in "iu" and dtype.kind in "iu":
        fits = array.dtype == dtype or np.array_equal(array.astype(dtype), array)
        return None if fits else f"its {array.dtype} values do not fit in {dtype}"
    return None if array.dtype.kind == dtype.kind else f"the type is {array.dtype}, not {dtype}"


class BaseModel:
    """An instance of the model, with its own memory and threads. Calls from several threads take turns."""

    name: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]

    def __init__(
        self,
        *,
        threads: int = 1,
        affinity: Iterable[int] | None = None,
        opencl_device: str | int | None = None,
        cpu_fallback: bool = False,
        seed: int = 0,
    ) -> None:
        """`affinity` lists the processors to run on. The header describes the options."""
        processors = set(() if affinity is None else map(operator.index, affinity))
        if not (0 < threads <= LARGEST_EXTENT and 0 <= seed < 2**64 and all(0 <= k < 64 for k in processors)):
            raise Error("threads start at 1, a seed is 0 to 2**64 - 1, and a processor is 0 to 63")
        file = f"lib{self.name}.{_LIBRARY_SUFFIXES.get(sys.platform, 'so')}"
        path = os.path.join(os.path.dirname(os.path.realpath(__file__)), file)  # noqa: PTH118, PTH120
        try:
            self._instance = Instance(ctypes.CDLL(path), self.name, self.inputs, self.outputs)
        except OSError as problem:
            raise Error(f"cannot load the library: {problem}; it must be built for this machine") from None
        options = Options(0, threads, sum(1 << k for k in processors), cpu_fallback=bool(cpu_fallback), seed=seed)
        options.opencl_device = None if opencl_device is None else os.fsencode(str(opencl_device))
        if self._instance.create(options):
            failure = self._instance.failure()
            self._instance.close()
            raise failure
        self._lock, self._release = threading.Lock(), weakref.finalize(self, self._instance.close)
        self._release.atexit = False  # A daemon thread may still be running the model.

    def run(self, arrays: Sequence[Any] | Mapping[str, Any]) -> list[Any]:
        """The outputs, in order, for a list of inputs in order or a dict of them by name."""
        inputs = [_converted(array, self.inputs[k]) for k, array in enumerate(self._in_order(arrays))]
        buffers = [np.empty(port.nbytes // port.dtype.itemsize, port.dtype) for port in self.outputs]
        with self._lock:
            self._open().declare(inputs)
            self._instance.run(inputs, buffers)
            shapes = self._instance.output_shapes()
        for k, shape in enumerate(shapes):
            buffers[k].resize(shape, refcheck=False)  # It gives back what the worst case would have needed.
        return buffers

    def reset(self) -> None:
        """Put recurrent state back to its start."""
        with self._lock:
            self._open().reset()

    def save_state(self) -> bytes:
        with self._lock:
            return self._open().save_state(self._instance.current_state_size())

    def restore_state(self, saved: bytes) -> None:
        """Another model's state, or a damaged one, is refused and changes nothing."""
        with self._lock:
            self._open().restore_state(bytes(memoryview(saved)))

    def close(self) -> None:
        with self._lock:
            self._release()

    def __enter__(self) -> BaseModel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> Instance:
        if not self._release.alive:
            raise Error("this model is closed")
        return self._instance

    def _in_order(self, arrays: Sequence[Any] | Mapping[str, Any]) -> Sequence[Any]:
        names = [port.name for port in self.inputs]
        if isinstance(arrays, Mapping):
            aliases = {port.alias: port.name for port in self.inputs}
            given = {aliases.get(name, name): array for name, array in arrays.items()}
            if len(arrays) == len(names) and given.keys() == set(names):
                return [given[name] for name in names]
        elif isinstance(arrays, Sequence) and len(arrays) == len(names):
            return arrays
        raise Error(f"the model takes a list, or a dict, of the inputs {names}")


def _converted(given: Any, port: Port) -> Any:
    """The library checks the extents."""
    array = np.asarray(given)
    if array.ndim != len(port.shape):
        raise Error(f"input {port.name!r}: the shape is {list(array.shape)}, not {list(port.shape)}")
    problem = conversion_problem(array, port.dtype)
    if problem:
        raise Error(f"input {port.name!r}: {problem}")
    return np.require(array, port.dtype, ["C_CONTIGUOUS", "ALIGNED"])
