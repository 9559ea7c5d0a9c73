"""`--json`: one object on standard output, and nothing else."""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_FORMAT_VERSION = 1
_STDOUT, _STDERR = 1, 2

_said: list[str] = []


@contextmanager
def reserving_stdout() -> Iterator[None]:
    """Whatever a plugin, a custom kernel or a framework prints goes to standard error. What was said comes last."""
    from ctypes import CDLL

    stdout = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        CDLL(None).fflush(None)
        os.dup2(stdout, _STDOUT)
        os.close(stdout)
        if _said:
            print(_said.pop())


def say_json(content: dict[str, Any]) -> None:
    _said.append(json.dumps({"version": _FORMAT_VERSION, **_strict(content)}, indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN: they become null."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
