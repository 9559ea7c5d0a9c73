"""Text from a model, made inert for the place where it lands. The results are plain ASCII."""

import re


def comment(text: str) -> str:
    """For a C or C++ comment of either kind: nothing in it can end, continue or nest one."""
    escaped = text.encode("unicode_escape").decode("ascii")
    escaped = re.sub(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?", lambda match: f"\\x{ord(match[0]):02x}", escaped)
    return re.sub(r"\\\\", r"\\x5c", escaped)


def string_literal(text: str) -> str:
    """A C string with the UTF-8 of `text`. Octal escapes, unlike hexadecimal ones, cannot swallow what follows."""
    data = text.encode(errors="backslashreplace").replace(b"\0", rb"\0")
    return (
        '"' + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in data) + '"'
    )
