"""The headers of cpp_runtime/ that a project needs."""

import re
from collections.abc import Iterable

from nnc.resources import CPP_RUNTIME

_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def included_headers(roots: Iterable[str]) -> dict[str, str]:
    """The text of `roots` and of all that they include, by their paths within cpp_runtime/."""
    headers: dict[str, str] = {}
    pending = list(roots)
    while pending:
        if (header := pending.pop()) not in headers:
            headers[header] = (CPP_RUNTIME / header).read_text(encoding="utf-8")
            pending += _INCLUDE.findall(headers[header])
    return headers
