"""Reading a prototxt without a schema.

Every fork of Caffe adds layers and fields, so no one schema parses all nets, and one that skipped what it did not
know would change their meaning in silence. Here every field is kept, for a converter to consume or to refuse.
"""

from pathlib import Path
from typing import Any

from google.protobuf import text_format

from nnc.importers import protobuf

# A message: each field's value, or a list of them if it occurs more than once. An enum's value is its name.
Message = dict[str, Any]

_CLOSING = {"{": "}", "<": ">"}
_BOOLEANS = {"true": True, "True": True, "t": True, "false": False, "False": False, "f": False}


def read_prototxt(path: Path) -> Message:
    try:
        return _message(text_format.Tokenizer(protobuf.read_text(path).split("\n")), closing=None)
    except (text_format.ParseError, RecursionError) as error:
        raise protobuf.syntax_error(path, error) from None


def repeated(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _message(tokens: Any, closing: str | None) -> Message:
    found: dict[str, list[Any]] = {}
    while not (tokens.TryConsume(closing) if closing else tokens.AtEnd()):
        if tokens.AtEnd():
            raise tokens.ParseErrorPreviousToken(f'Expected "{closing}".')
        values = found.setdefault(tokens.ConsumeIdentifier(), [])
        if tokens.token not in _CLOSING:
            tokens.Consume(":")
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                values.append(_value(tokens))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens))
        if not tokens.TryConsume(","):
            tokens.TryConsume(";")
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def _value(tokens: Any) -> Any:
    token = tokens.token
    if token in _CLOSING:
        tokens.NextToken()
        return _message(tokens, _CLOSING[token])
    if token.startswith(("'", '"')):
        return tokens.ConsumeString()
    if token.isidentifier() and token.lower() not in ("inf", "infinity", "nan"):
        tokens.NextToken()
        return _BOOLEANS.get(token, token)
    try:
        return tokens.ConsumeInteger()
    except text_format.ParseError:
        return tokens.ConsumeFloat()
