"""A model in another process: the example program with --serve. templates/example/serve.h.j2 has the protocol."""

import struct
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nnc.errors import Error
from nnc.ir import Array
from nnc.run.channel import Channel

_PROTOCOL = "1"


class Served:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        with channel.exchange():
            if (version := channel.line_after(b"nnc-serve ")) != _PROTOCOL:
                raise Error(f"the program speaks protocol {version}, not {_PROTOCOL}", "compile the model again")
            if failure := self._outcome():
                raise Error(f"on {channel.where}: {failure}")

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.time(inputs, outputs, 1)

    def bound_to(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        return partial(self.run, inputs, outputs)

    def time(self, inputs: Sequence[Array], outputs: Sequence[Array], runs: int) -> list[float]:
        seconds: list[float] = []
        failure = ""
        with self._channel.exchange():
            self._request(b"r", runs, *(array.tobytes() for array in inputs))
            while len(seconds) < runs and not (failure := self._outcome()):
                seconds.append(self._numbers(1)[0] / 1e9)
            for array in () if failure else outputs:
                array[...] = np.frombuffer(self._channel.receive(array.nbytes), array.dtype).reshape(array.shape)
        if failure:
            raise Error(failure)
        return seconds

    def profile(self, count: int) -> list[int]:
        with self._channel.exchange():
            self._request(b"p", count)
            return self._numbers(count)

    def opencl_device(self) -> tuple[str | None, str]:
        with self._channel.exchange():
            self._request(b"d", 0)
            return self._outcome() or None, self._outcome()

    def reset(self) -> None:
        with self._channel.exchange():
            self._request(b"z", 0)

    def save_state(self, size: int) -> bytes:
        return self._exchange_state(b"s", size, b"", reply_size=size)

    def restore_state(self, saved: bytes) -> None:
        self._exchange_state(b"l", len(saved), saved, reply_size=0)

    def close(self) -> None:
        self._channel.close()

    def _exchange_state(self, letter: bytes, count: int, data: bytes, reply_size: int) -> bytes:
        with self._channel.exchange():
            self._request(letter, count, data)
            if not (failure := self._outcome()):
                return self._channel.receive(reply_size)
        raise Error(failure)

    def _request(self, letter: bytes, count: int, *data: bytes) -> None:
        self._channel.send(struct.pack("<cq", letter, count), *data)

    def _numbers(self, count: int) -> list[int]:
        return list(struct.unpack(f"<{count}q", self._channel.receive(8 * count)))

    def _outcome(self) -> str:
        return self._channel.receive(self._numbers(1)[0]).decode(errors="replace")
