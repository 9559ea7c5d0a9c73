"""Notes, logs and progress, all on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from nnc.cli.text import printable, say

_LONG_STEP_SECONDS = 2


@contextmanager
def showing_progress(verbose: bool) -> Iterator[None]:
    log, handler = logging.getLogger("nnc"), _Display(verbose)
    level = log.level
    log.setLevel(logging.DEBUG)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _Display(logging.Handler):
    """A terminal shows a bar for each step under way. A log file gets one plain line for a long step."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self._verbose = verbose
        self._show_step = self._spin if sys.stderr.isatty() else self._announce
        self._timers: list[Timer] = []
        self._spinners = Progress(
            SpinnerColumn("line"),
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )

    def emit(self, record: logging.LogRecord) -> None:
        if (begins := getattr(record, "begins", None)) is not None:
            self._show_step(record.getMessage() if begins else None)
        if (progress := getattr(record, "progress", None)) and self._spinners.tasks:
            self._spinners.update(self._spinners.task_ids[-1], completed=progress[0], total=progress[1])
        if record.levelno >= logging.WARNING:
            say(f"note: {record.getMessage()}", stream=sys.stderr)
        elif self._verbose and record.levelno >= logging.INFO:
            say(record.getMessage(), stream=sys.stderr)

    def _spin(self, step: str | None) -> None:
        """Begin a step, or with None end the innermost one."""
        if step is None:
            self._spinners.remove_task(self._spinners.task_ids[-1])
        else:
            self._spinners.add_task(printable(step), total=None)
        (self._spinners.start if self._spinners.tasks else self._spinners.stop)()

    def _announce(self, step: str | None) -> None:
        if step is None:
            self._timers.pop().cancel()
        else:
            self._timers.append(Timer(_LONG_STEP_SECONDS, say, [f"{step}..."], {"stream": sys.stderr}))
            self._timers[-1].daemon = True
            self._timers[-1].start()
