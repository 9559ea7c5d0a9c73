"""The headers of cpp_runtime/ that a project needs."""

import hashlib
import re
from collections.abc import Iterable

from nnc.resources import CPP_RUNTIME
from nnc.targets import Target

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


def kernel_abi(target: Target) -> str:
    """Differs between projects whose kernels of one name might not be the same code."""
    paths = sorted(path for folder in ("kernels", "model", "simd") for path in (CPP_RUNTIME / folder).rglob("*.h"))
    texts = (target.instruction_set.name, *target.kernel_flags, *(path.read_text(encoding="utf-8") for path in paths))
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
