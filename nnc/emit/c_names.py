"""The names that a C or C++ source defines for the linker. Renaming them keeps a user's kernel to its own library.

No portable tool makes an object's symbols local, and a project must build without nnc, so this reads the source. It
does not expand macros: a name that only a macro defines keeps its spelling, and is merely hidden.
"""

import re
from collections.abc import Iterator

_INERT = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | ^[ \t]*\#(?:\\\r?\n|/\*.*?\*/|[^\n])* | \bextern\s*"C(?:\+\+)?"(?=\s*\{)
    | R"(\w*)\(.*?\)\1" | "(?:\\.|[^"\\\n])*" | (?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(r"\w+|::|\S")
_NAME = re.compile(r"(?!__|operator$|noexcept$|alignas$|decltype$|std$|final$|namespace$|struct$|union$)[A-Za-z_]\w*")
_OPENING = {"(": ")", "[": "]", "{": "}"}
_ACCESS = {"private", "protected", "public", "virtual"}
_SCOPES = {"class", "namespace", "struct", "union"}


def linked_names(source: str) -> list[str]:
    """Functions and variables outside any scope that are not static, and the classes and namespaces there."""
    macros = set(re.findall(r"^[ \t]*#\s*define\s+(\w+)", source, re.MULTILINE))
    tokens = iter(_TOKEN.findall(_INERT.sub(" ", source)))
    found = (name for declaration in _declarations(tokens) for name in _defined_by(declaration))
    return sorted({name for name in found if _NAME.fullmatch(name)} - macros)


def _declarations(tokens: Iterator[str]) -> Iterator[list[str]]:
    """Each as its tokens, where an opening bracket stands for all up to its partner."""
    declaration: list[str] = []
    for token in tokens:
        if token in "{}" and not declaration:  # Of an extern "C" block.
            continue
        declaration.append(token)
        if token in _OPENING:
            _skip_to(_OPENING[token], tokens)
            if declaration[-2:] in (["__attribute__", "("], ["alignas", "("], ["_Alignas", "("]):
                del declaration[-2:]
        has_body = token == "{" and ("(" in declaration or "namespace" in declaration)
        if token == ";" or has_body:
            yield declaration
            declaration = []


def _skip_to(closing: str, tokens: Iterator[str]) -> None:
    for token in tokens:
        if token == closing:
            return
        if token in _OPENING:
            _skip_to(_OPENING[token], tokens)


def _defined_by(declaration: list[str]) -> Iterator[str]:
    if declaration[0] == "template" and ">" in declaration:
        declaration = declaration[declaration.index(">") + 1 :]
    is_private = not {"static", "typedef", "using"}.isdisjoint(declaration)
    defines_variables = declaration[-1:] == [";"] and ("extern" not in declaration or "=" in declaration)
    in_initializer, angles = False, 0
    for before, name, after in zip(["", *declaration], declaration, declaration[1:], strict=False):
        angles += (name == "<") - (name == ">")
        in_initializer = name == "=" or (in_initializer and name != ",")
        if before in _SCOPES and "{" in declaration and after in ("{", ":", "::", "final"):
            yield name
        elif is_private or in_initializer or angles or before in ("", "::", ":", *_ACCESS, *_SCOPES):
            continue
        elif after == "(" and declaration[-1] == "{":
            yield name
            return
        elif defines_variables and after in ("=", ";", ",", "[", "{") and before != "(":
            yield name
