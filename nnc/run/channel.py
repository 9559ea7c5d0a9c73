"""A child process that nnc talks to through its standard input and output."""

import logging
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO, cast

from nnc.errors import Error

_log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 5
_SHOWN_LINES = 10


class Channel:
    """`where` and `hint` go into the error if the process stops."""

    def __init__(self, command: Sequence[str], where: str, hint: str, folder: Path | None = None) -> None:
        _log.debug("%s", shlex.join(command))
        self.where, self.hint = where, hint
        self._owner = os.getpid()
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - A pipe could fill up and stall the process.
        try:
            self._process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._complaints
            )
        except OSError as problem:
            self._complaints.close()
            raise Error(f"cannot start {command[0]}: {problem.strerror}", hint) from None
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(BufferedReader, self._process.stdout)

    @contextmanager
    def exchange(self) -> Iterator[None]:
        """One that breaks off ends the process: the rest of its reply would pass for the next one."""
        if os.getpid() != self._owner:  # After a fork, each process could read the other's reply.
            raise Error(
                f"the session on {self.where} belongs to the process that opened it", "open another after the fork"
            )
        if self._complaints.closed:
            raise Error(f"the connection to {self.where} is lost", "open another session")
        try:
            yield
        except (BrokenPipeError, EOFError):
            raise self._failure() from None
        except BaseException:
            self._process.terminate()
            self.close()
            raise

    def send(self, *parts: bytes | memoryview) -> None:
        self._requests.writelines(parts)
        self._requests.flush()

    def receive(self, size: int) -> bytes:
        if len(data := self._replies.read(size)) != size:
            raise EOFError
        return data

    def line_after(self, marker: bytes) -> str:
        """The rest of the next line with `marker`. A login script may print others first."""
        for line in self._replies:
            if marker in line:
                return line.partition(marker)[2].decode(errors="replace").strip()
        raise EOFError

    def close(self) -> None:
        self._end()
        self._complaints.close()

    def _end(self) -> int:
        with suppress(BrokenPipeError):
            self._requests.close()
        try:
            self._process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._replies.close()
        return self._process.wait()

    def _failure(self) -> Error:
        status = self._end()
        with self._complaints as file:
            file.seek(0)
            lines = file.read().decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        reason = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Error("\n  ".join([f"running on {self.where} failed ({reason})", *lines]), self.hint)
