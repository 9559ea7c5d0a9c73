"""Seeded ways to damage a file. Those that know its syntax get past the parser, to the code behind it."""

import io
import json
import re
import zipfile

import numpy as np
from google.protobuf.message import Message

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5e" * 32 + b"\nsize 26454\n"
WEB_PAGE = b"<!DOCTYPE html>\n<html><body>" + b"<p>Sign in to download this file.</p>\n" * 4000 + b"</body></html>\n"
_STAND_INS = (None, b"", LFS_POINTER, WEB_PAGE, b"\x89PNG\r\n\x1a\n" + bytes(99), b"PK\x05\x06" + bytes(18), b"{}")
_NUMBERS = (0, 1, -1, -7, 33, 255, 30_000, 2**20, 2**28, 2**30, 2**31 - 1, -(2**31), 2**40, 2**63 - 1)
_EXTENTS, LARGE_EXTENTS = ("dim_value", "size"), (0, 300, 20_000, 2**20, 2**25, 2**28)
_JSON_VALUES = (*_NUMBERS, None, True, 0.5, "", "../x", "\0", [], [[]], ["x"], [-1], {}, {"x": 1})


def damaged(content, random, message_type=None):
    """None stands for a missing file. `message_type` is that of a binary protobuf file."""
    if random.random() < 0.4 or not content:
        return random.choices([_stand_in, _cut, _flipped, _overwritten, _spliced], [1, 2, 5, 1, 1])[0](content, random)
    if message_type:
        return _other_field(message_type.FromString(content), random).SerializeToString()
    if content.startswith(b"PK"):
        return _other_member(content, random)
    if content.startswith(b"{"):
        return json.dumps(_other_json(json.loads(content), random)).encode()
    return (_other_token if content.isascii() else _other_word)(content, random)


def _stand_in(content, random):
    return random.choice(_STAND_INS)


def _cut(content, random):
    return content[: _place(content, random)]


def _flipped(content, random):
    changed = bytearray(content or b"\0")
    for _ in range(random.choice([1, 1, 2, 8])):
        changed[_place(changed, random)] ^= random.choice([1 << random.randrange(8), random.randrange(1, 256)])
    return bytes(changed)


def _overwritten(content, random):
    start, block = _place(content, random), random.choice([b"\0", b"\xff"]) * random.choice([4, 64, 512])
    return content[:start] + block + content[start + len(block) :]


def _spliced(content, random):
    """A part goes missing, or comes twice."""
    return content[: _place(content, random)] + content[_place(content, random) :]


def _place(content, random):
    """Weights fill the middle of a file, and any value is valid there, so the ends are likelier."""
    size = max(len(content), 1)
    near_end = random.randrange(min(size, random.choice([128, 4096])))
    return random.choice([random.randrange(size), near_end, size - 1 - near_end])


def _other_word(content, random):
    """Small 32-bit words are a binary file's extents, indices, lengths and offsets."""
    words = np.frombuffer(content[: len(content) // 4 * 4], "<u4")
    if not (small := np.flatnonzero((words > 0) & (words < 4096))).size:
        return _flipped(content, random)
    start = 4 * int(random.choice(small))
    number = random.choice([*_NUMBERS, *map(int, random.choices(words[small], k=4))])
    return content[:start] + (number % 2**32).to_bytes(4, "little") + content[start + 4 :]


def _other_token(content, random):
    """Another number, or another of the file's own words: that also makes cycles and dangling names."""
    numbers, words = (list(re.finditer(pattern, content)) for pattern in (rb"\b\d+\b", rb'"[^"\n]*"|\w+|\S'))
    if numbers and random.random() < 0.5:
        token, other = random.choice(numbers), b"%d" % random.choice(_NUMBERS)
    else:
        token, other = random.choice(words), random.choice([b"", random.choice(words)[0]])
    return content[: token.start()] + other + content[token.end() :]


def _other_json(value, random):
    if not (isinstance(value, dict | list) and value):
        return random.choice(_JSON_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (chance := random.random()) < 0.1:
        del value[key]
    else:
        value[key] = random.choice(_JSON_VALUES) if chance < 0.3 else _other_json(value[key], random)
    return value


def _other_member(content, random):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    chosen = random.choice([name for name in members if members[name]])
    members[chosen] = damaged(members[chosen], random)
    with zipfile.ZipFile(written := io.BytesIO(), "w") as archive:
        for name in (name for name in members if members[name] is not None):
            archive.writestr(name, members[name])
    return written.getvalue()


def _other_field(message, random):
    """One value becomes an extreme number, or a name that occurs elsewhere."""
    slots = list(_slots(message))
    kind = random.choice(
        [kind for kind in (int, int, int, float, str, bytes) if any(type(s[2]) is kind for s in slots)]
    )
    alike = [slot for slot in slots if type(slot[2]) is kind]
    chosen = [random.choice(alike)]
    value = chosen[0][2]
    other = random.choice(alike)[2] if kind is str else random.choice(_NUMBERS)
    if kind is bytes:
        other = _other_word(value, random)
    if kind is int and (extents := [slot for slot in alike if slot[1] in _EXTENTS]) and random.random() < 0.5:
        value, other = random.choice(extents)[2], random.choice(LARGE_EXTENTS)
        chosen = [slot for slot in extents if slot[2] == value]  # All at once, so that the shapes still fit.
    try:
        for holder, key, _ in chosen:
            setattr(holder, key, other) if isinstance(key, str) else holder.__setitem__(key, other)
    except ValueError:  # It is beyond the field's type.
        return _other_field(message, random)
    return message


def _slots(message):
    """Each number and string, as its holder, its name or index there, and its value. Weights are left out."""
    for field, value in message.ListFields():
        if isinstance(value, Message):
            yield from _slots(value)
        elif field.message_type:
            for inner in (value[key] for key in sorted(value)) if hasattr(value, "values") else value:
                yield from _slots(inner) if isinstance(inner, Message) else ()
        elif isinstance(value, int | float | str) or (isinstance(value, bytes) and len(value) <= 64):
            yield message, field.name, value
        elif not isinstance(value, bytes) and len(value) <= 16:
            yield from ((value, index, each) for index, each in enumerate(value))
