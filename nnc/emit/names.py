"""Users' text in generated code: the library's name, which becomes a C prefix, and comments and string literals."""

import re

from nnc.errors import Error

_LONGEST = 100

_TAKEN = {
    "its header would hide a system header": "alloca arm_neon assert complex cpuid ctype dlfcn elf endian "
    "errno fcntl features fenv float getopt immintrin inttypes limits locale malloc math sched semaphore "
    "setjmp signal stdarg stdatomic stdbool stddef stdint stdio stdlib string strings time uchar unistd "
    "wchar wctype",
    "its library would hide a system library": "c dl gcc gcc_s m rt",
    "its functions or macros would collide with the system's": "F R W X clnt cnd epoll memfd mtx pthread pthread_attr "
    "pthread_cond pthread_key pthread_mutex sem svc thrd timer timerfd tss",
    "CMake reserves it": "all clean debug edit_cache general help install optimized preinstall rebuild_cache",
}


def check_library_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) or len(name) > _LONGEST:
        raise Error(
            f"{name!r} cannot name a library, because the name becomes the prefix of its C functions",
            f"use up to {_LONGEST} letters, digits and single underscores between them, starting with a letter",
        )
    for reason, names in _TAKEN.items():
        if name in names.split():
            raise Error(f"{name!r} cannot name a library: {reason}", f"choose another, such as {name}_net")


def comment(text: str) -> str:
    """For a C or C++ comment of either kind: nothing in it can end, continue or nest one."""
    escaped = text.encode("unicode_escape").decode("ascii")
    escaped = re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", lambda match: f"\\x{ord(match[0]):02x}", escaped)
    return escaped.replace(r"\\", r"\x5c")


def string_literal(text: str) -> str:
    """A C string with the UTF-8 of `text`. Octal escapes, unlike hexadecimal ones, cannot swallow what follows."""
    data = text.encode(errors="backslashreplace").replace(b"\0", rb"\0")
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in data) + '"'
