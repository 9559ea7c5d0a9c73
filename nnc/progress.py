"""Long steps announce themselves through logging, so that a front end can show them and a library stays quiet."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Each step logs twice. The attribute `begins` of a record tells its start from its end.
_log = logging.getLogger(__name__)


@contextmanager
def step(description: str) -> Iterator[None]:
    _log.debug("%s", description, extra={"begins": True})
    start = time.perf_counter()
    try:
        yield
    finally:
        _log.info("%s: %.2f s", description, time.perf_counter() - start, extra={"begins": False})
