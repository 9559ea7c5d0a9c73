"""Running a compiled model from Python."""

import os
import threading
import weakref
from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, Arrays, DType, Port, bind_inputs, fixed, most, saved_bytes
from nnc.run.channel import Served
from nnc.run.library import Library

# Up to this size, copying tensors to and from fixed buffers is quicker than finding and passing their addresses.
_MOST_STAGED_BYTES = 32 * 1024


class CallTime(NamedTuple):
    """In seconds; `start` counts from the start of the first call."""

    start: float
    duration: float


class Session:
    """Calls from several threads take turns; open a session for each to run them at once."""

    def __init__(
        self,
        runner: Library | Served,
        inputs: Sequence[Port],
        outputs: Sequence[Port],
        call_count: int | None,
        state_size: int | None,
        opencl_device: str | None = None,
    ) -> None:
        self.device = runner.where  # In words.
        self.emulated = runner.emulated  # If so, times say nothing about the real processor.
        self.opencl_device = opencl_device  # None if the CPU does all the work.
        self._runner = runner
        self._inputs = inputs
        self._call_count = call_count
        self._state_size = state_size  # None if it grows.
        self._lock = threading.RLock()
        _sessions.add(self)
        self._closed = False
        self._release = weakref.finalize(self, runner.close)
        self._release.atexit = False  # A daemon thread may still be running the model.
        self._prepare(inputs, outputs)

    def _prepare(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._input_types = [(tuple(map(fixed, port.shape)), port.dtype) for port in inputs]
        self._output_types = [(tuple(map(fixed, port.shape)), port.dtype) for port in outputs]
        self._run_staged = None
        types = (*self._input_types, *self._output_types)
        if sum(prod(shape) * dtype.itemsize for shape, dtype in types) <= _MOST_STAGED_BYTES:
            self._staged_inputs, self._staged_outputs = _empty(self._input_types), _empty(self._output_types)
            self._run_staged = self._runner.bound_to(self._staged_inputs, self._staged_outputs)

    def run(self, arrays: Arrays) -> list[Array]:
        """The outputs, in order, for a list of inputs in order or a dict of them by name."""
        with self._lock:
            runner = self._open_runner()
            if self._run_staged:
                if not self._stage(arrays):
                    for buffer, array in zip(self._staged_inputs, bind_inputs(self._inputs, arrays), strict=True):
                        buffer[...] = array
                self._run_staged()
                return [output.copy() for output in self._staged_outputs]
            outputs = _empty(self._output_types)
            runner.run(self._bind(arrays), outputs)
        return outputs

    def time(self, arrays: Arrays, runs: int = 1) -> list[float]:
        """The seconds that each of `runs` runs takes, without the time to bring the tensors to the device."""
        if not isinstance(runs, int | np.integer) or runs < 1:
            raise Error(f"runs must be a whole number from 1 up, not {runs!r}")
        with self._lock:
            return self._open_runner().time(self._bind(arrays), _empty(self._output_types), int(runs))

    def profile(self, arrays: Arrays) -> list[CallTime]:
        """Run once, and return the time of each of the manifest's `calls`."""
        if self._call_count is None:
            raise Error("this model was compiled without profiling", "use `nnc profile` on the model")
        with self._lock:
            self.run(arrays)
            nanoseconds = self._runner.profile(2 * self._call_count)
        pairs = zip(nanoseconds[::2], nanoseconds[1::2], strict=True)
        first = min(filter(None, nanoseconds[::2]), default=0)  # A call that did not run has zeros.
        return [CallTime(max(start - first, 0) / 1e9, duration / 1e9) for start, duration in pairs]

    def reset(self) -> None:
        """Put recurrent state back to its start."""
        with self._lock:
            self._open_runner().reset()

    def save_state(self) -> bytes:
        """The recurrent state, for `restore_state` of any session, interpreter or library of the same model."""
        with self._lock:
            runner = self._open_runner()
            return runner.save_state(self._state_size or runner.current_state_size())

    def restore_state(self, saved: bytes) -> None:
        """Another model's state, or a damaged one, is refused and changes nothing."""
        with self._lock:
            self._open_runner().restore_state(saved_bytes(saved))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stage(self, arrays: Arrays) -> bool:
        """Whether they are a list of arrays that need no conversion."""
        if type(arrays) is not list or len(arrays) != len(self._staged_inputs):
            return False
        for buffer, array in zip(self._staged_inputs, arrays, strict=True):
            if not isinstance(array, np.ndarray) or array.shape != buffer.shape or array.dtype != buffer.dtype:
                return False
            buffer[...] = array
        return True

    def _bind(self, arrays: Arrays) -> Sequence[Array]:
        """Arrays that are already right skip the general path."""
        if type(arrays) is list:
            ready = [
                (array.shape, array.dtype)
                for array in arrays
                if type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
            ]
            if len(ready) == len(arrays) and ready == self._input_types:
                return arrays
        return bind_inputs(self._inputs, arrays)

    def _open_runner(self) -> Library | Served:
        if self._closed:
            raise Error("this session is closed", "open another with artifact.session()")
        return self._runner


class SizedSession(Session):
    """Of a model with sizes, which the library checks. Results are copied out of buffers for the worst case."""

    def _prepare(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> None:
        self._names = [port.name for port in inputs]
        self._input_kinds = [(len(port.shape), port.dtype) for port in inputs]
        self._output_types = [((most(prod(port.shape)),), port.dtype) for port in outputs]
        self._buffers = _empty(self._output_types)

    def run(self, arrays: Arrays) -> list[Array]:
        with self._lock:
            runner = self._open_runner()
            runner.run(self._bind(arrays), self._buffers)
            results = zip(self._buffers, runner.output_shapes(), strict=True)
            return [buffer[: prod(shape)].reshape(shape).copy() for buffer, shape in results]

    def _bind(self, arrays: Arrays) -> Sequence[Array]:
        given = [arrays.get(name) for name in self._names] if type(arrays) is dict else arrays
        ready = [
            array
            for array in (given if type(given) is list else ())
            if type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
        ]
        kinds = [(array.ndim, array.dtype) for array in ready]
        if kinds != self._input_kinds or type(given) is not list or len(arrays) != len(ready):
            ready = bind_inputs(self._inputs, arrays, leave_sizes=True)
        self._runner.declare(ready)
        return ready


def _empty(types: Sequence[tuple[tuple[int, ...], DType]]) -> list[Array]:
    return [np.empty(shape, dtype) for shape, dtype in types]


def _unlock_sessions() -> None:
    """A thread that held a lock at the fork does not exist in the child, and would never release it."""
    for session in _sessions:
        session._lock = threading.RLock()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
os.register_at_fork(after_in_child=_unlock_sessions)
