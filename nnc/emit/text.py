"""Text from a model, made inert for the place where it lands. The results are plain ASCII."""

import re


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
