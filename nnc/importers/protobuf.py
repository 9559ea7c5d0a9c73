"""Protobuf files without their frameworks: a look at the first fields, and messages described in a few lines."""

import mmap
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from nnc.errors import InvalidModel, did_you_mean
from nnc.files import decode

VARINT, LENGTH_PREFIXED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.
_MOST_FIELDS_READ = 256
_TEXT_BYTES_READ = 2**16
_TEXT_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(\w+)\s*(:?\s*[{<]|:)|([}>])|\w+""")
_UNKNOWN_FIELD = re.compile(
    r'(?P<line>\d+):\d+ : .*?Message type "(?P<type>[\w.]+)" has no field named "(?P<field>\w+)"'
)


class Field(NamedTuple):
    number: int
    wire_type: int
    content: memoryview  # Cut short if the file is.


def first_fields(path: Path) -> list[Field]:
    """The first fields of a binary file's top message, however large it is."""
    if not path.is_file() or not path.stat().st_size:
        return []
    with path.open("rb") as file:
        return fields(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))


def fields(message: memoryview) -> list[Field]:
    return list(islice(_fields(message), _MOST_FIELDS_READ))


def keys(found: list[Field]) -> set[tuple[int, int]]:
    return {(field.number, field.wire_type) for field in found}


def inner_keys(found: list[Field], number: int) -> set[tuple[int, int]]:
    """The keys of the first embedded message with this field number."""
    return next((keys(fields(f.content)) for f in found if (f.number, f.wire_type) == (number, LENGTH_PREFIXED)), set())


def _fields(rest: memoryview) -> Iterator[Field]:
    """Stops where the bytes could no longer be a message."""
    while True:
        key, rest = _varint(rest)
        if key is None or key < 8:
            return
        size = _FIXED_SIZES.get(wire_type := key & 7)
        if wire_type in (VARINT, LENGTH_PREFIXED):
            size, rest = _varint(rest)
        if size is None:
            return
        size = 0 if wire_type == VARINT else size
        yield Field(key >> 3, wire_type, rest[:size])
        rest = rest[size:]


def _varint(data: memoryview) -> tuple[int | None, memoryview]:
    value = 0
    for k, byte in enumerate(data[:10]):
        value |= (byte & 0x7F) << 7 * k
        if byte < 0x80:
            return value, data[k + 1 :]
    return None, data


def first_text_fields(path: Path) -> set[str]:
    """The names of a text file's first fields, with those inside messages as "outer.inner"."""
    if not path.is_file():
        return set()
    with path.open("rb") as file:
        text = _decode(file.read(_TEXT_BYTES_READ))
    if re.search(r"[\x00-\x08\x0e-\x19]", text) or not re.match(r"(?:\s|#.*\n)*+\w+\s*[:{<]", text):
        return set()
    names: set[str] = set()
    around: list[str] = []
    for name, opening, closing in _TEXT_TOKEN.findall(text):
        if name:
            names.add(".".join([*around[:2], name]))
        if closing:
            del around[-1:]
        elif opening not in ("", ":"):
            around.append(name)
    return names


def read_text(path: Path) -> str:
    return _decode(path.read_bytes())


def _decode(data: bytes) -> str:
    return decode(data, errors="replace")  # Comments come in any encoding.


def parse(path: Path, message_type: Any) -> Any:
    """The message in a file, which may be binary or text."""
    try:
        if first_text_fields(path):
            return text_format.Parse(read_text(path), message_type())
        return message_type.FromString(path.read_bytes())
    except (text_format.ParseError, RecursionError) as error:
        if unknown := _UNKNOWN_FIELD.match(str(error)):
            known = message_type.DESCRIPTOR.file.pool.FindMessageTypeByName(unknown["type"]).fields_by_name
            message = f"{path}, line {unknown['line']}: {unknown['type']} has no field {unknown['field']!r}"
            raise InvalidModel(message, did_you_mean(unknown["field"], known)) from None
        raise syntax_error(path, error) from None
    except (DecodeError, ValueError):
        raise InvalidModel(f"{path} is damaged or cut short", "download or export it again") from None


def syntax_error(path: Path, error: Exception) -> InvalidModel:
    return InvalidModel(f"{path} is damaged or cut short: {str(error)[:300]}", "correct it, or download it again")


def describe(messages: Mapping[str, str]) -> Any:
    """The class of the first of `messages`. Each lists its fields as "[repeated] type name = number;"."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="described.proto")
    for message_name, declarations in messages.items():
        message = file.message_type.add(name=message_name)
        for repeated, kind, name, number in re.findall(r"(repeated )?(\w+) (\w+) = (\d+);", declarations):
            label = kinds.LABEL_REPEATED if repeated else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if kind in messages:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kinds.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(next(iter(messages))))


def string(value: str | bytes) -> str:
    """Protobuf hands over a string that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")
