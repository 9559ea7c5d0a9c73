"""Running a compiled model from Python."""

import threading
import weakref
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, Arrays, Port, bind_inputs


class CallTime(NamedTuple):
    """In seconds; `start` counts from the start of the first call."""

    start: float
    duration: float


class Runner(Protocol):
    """One instance of a compiled model, wherever it runs. The session calls it from one thread at a time."""

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None: ...
    def reset(self) -> None: ...
    def close(self) -> None: ...
    def call_times(self, count: int) -> list[CallTime]:
        """Of the last run of a profiling build."""


class Session:
    """Calls from several threads take turns; open a session for each to run them at once."""

    def __init__(self, runner: Runner, inputs: Sequence[Port], outputs: Sequence[Port], call_count: int) -> None:
        self._runner = runner
        self._inputs = inputs
        self._input_types = [(port.shape, port.dtype) for port in inputs]
        self._output_types = [(port.shape, port.dtype) for port in outputs]
        self._call_count = call_count
        self._lock = threading.RLock()
        self._closed = False
        self._release = weakref.finalize(self, runner.close)
        self._release.atexit = False  # A daemon thread may still be running the model.

    def run(self, arrays: Arrays) -> list[Array]:
        """The outputs, in order, for a list of inputs in order or a dict of them by name."""
        inputs = self._bind(arrays)
        outputs = [np.empty(shape, dtype) for shape, dtype in self._output_types]
        with self._lock:
            self._open_runner().run(inputs, outputs)
        return outputs

    def profile(self, arrays: Arrays) -> list[CallTime]:
        """Run once, and return the time of each of the manifest's `calls`."""
        with self._lock:
            self.run(arrays)
            return self._runner.call_times(self._call_count)

    def reset(self) -> None:
        """Put recurrent state back to its start."""
        with self._lock:
            self._open_runner().reset()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _bind(self, arrays: Arrays) -> Sequence[Array]:
        """A small model runs in microseconds, so arrays that are already right skip the general path."""
        if type(arrays) is list:
            ready = [
                (array.shape, array.dtype)
                for array in arrays
                if type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned
            ]
            if len(ready) == len(arrays) and ready == self._input_types:
                return arrays
        return bind_inputs(self._inputs, arrays)

    def _open_runner(self) -> Runner:
        if self._closed:
            raise Error("this session is closed", "open another with artifact.session()")
        return self._runner
