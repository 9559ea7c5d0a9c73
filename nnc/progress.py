"""Long steps announce themselves through logging, so that a front end can show them and a library stays quiet."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Each step logs twice. The attribute `begins` of a record tells its start from its end.
_log = logging.getLogger(__name__)


def advance(done: int, total: int) -> None:
    """How far the innermost step has come."""
    _log.debug("%d of %d", done, total, extra={"progress": (done, total)})


@contextmanager
def step(description: str) -> Iterator[None]:
    _log.debug("%s", description, extra={"begins": True})
    start = time.perf_counter()
    try:
        yield
    finally:
        _log.info("%s: %.2f s", description, time.perf_counter() - start, extra={"begins": False})
