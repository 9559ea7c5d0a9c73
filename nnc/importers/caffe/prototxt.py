"""Reading a prototxt without a schema.

Every fork of Caffe adds layers and fields, so no one schema parses all nets, and one that skipped what it did not
know would change their meaning in silence. Here every field is kept, for a converter to consume or to refuse.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from google.protobuf import text_format

from nnc.errors import Unsupported
from nnc.importers import protobuf

# A message: each field's value, or a list of them if it occurs more than once. An enum's value is its name.
Message = dict[str, Any]

_CLOSING = {"{": "}", "<": ">"}
_BOOLEANS = {"true": True, "t": True, "false": False, "f": False}

T = TypeVar("T")

# A repeated field, as the prototxt gives it.
Repeated: TypeAlias = T | list[T] | None
# An enum's value, by name or by number.
Enum = str | int


def read_prototxt(path: Path, is_foreign: Callable[[str], bool]) -> Message:
    """Fields' names come in lower case, except inside a field that `is_foreign`: a fork may mean its capitals."""
    try:
        return _message(text_format.Tokenizer(protobuf.read_text(path).split("\n")), None, is_foreign)
    except (text_format.ParseError, RecursionError) as error:
        raise protobuf.syntax_error(path, error) from None


def repeated(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _message(tokens: Any, closing: str | None, is_foreign: Callable[[str], bool] | None) -> Message:
    found: dict[str, list[Any]] = {}
    while not (tokens.TryConsume(closing) if closing else tokens.AtEnd()):
        if tokens.AtEnd():
            raise tokens.ParseErrorPreviousToken(f'Expected "{closing}".')
        name = tokens.ConsumeIdentifier().lower() if is_foreign else tokens.ConsumeIdentifier()
        values, inside = found.setdefault(name, []), None if is_foreign and is_foreign(name) else is_foreign
        if tokens.token not in _CLOSING:
            tokens.Consume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                values.append(_value(tokens, inside))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens, inside))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def _value(tokens: Any, is_foreign: Callable[[str], bool] | None) -> Any:
    token = tokens.token
    if token in _CLOSING:
        tokens.NextToken()
        return _message(tokens, _CLOSING[token], is_foreign)
    if token.startswith(("'", '"')):
        return tokens.ConsumeString()
    if token.isidentifier() and token.lower() not in ("inf", "infinity", "nan"):
        tokens.NextToken()
        return _BOOLEANS.get(token.lower() if len(token) > 1 else token, token)
    try:
        return tokens.ConsumeInteger()
    except text_format.ParseError:
        return tokens.ConsumeFloat()


def enum_name(what: str, value: Enum, names: Sequence[str]) -> str:
    """`names` are in the order of their numbers."""
    for number, name in enumerate(names):
        if value == number or str(value).upper() == name:
            return name
    raise Unsupported(f"its {what} {value} is none of {', '.join(names)}")
