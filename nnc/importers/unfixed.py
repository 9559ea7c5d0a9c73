"""The error for inputs whose shapes are not fixed: every dimension by its name, and flags that settle them all."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from nnc.errors import Error, shell_word
from nnc.importers.dimensions import Dimensions, Pattern, shape_text, sum_terms
from nnc.importers.state import matching

# How exporters name the two ends of a state.
_USUAL_TIES = (
    ("past_key_values.*", "present.*"),
    ("past_*", "present_*"),
    ("state_in*", "state_out*"),
    ("*_in", "*_out"),
    ("in_*", "out_*"),
    ("*", "new_*"),
    ("*", "next_*"),
    ("*", "*N"),
    ("*", "*n"),
)
_SIDES = ("height", "width", "h", "w")
_MOST_NAMED_INPUTS = 3


def unfixed_error(
    file_name: str,
    patterns: Mapping[str, Pattern | None],
    dimensions: Dimensions,
    tied: Mapping[str, str],
    outputs: Sequence[str],
) -> Error:
    shapeless = [name for name, each in patterns.items() if each is None]
    known = {name: each for name, each in patterns.items() if each is not None}
    entries = _entries(known, dimensions)
    inputs_of: dict[str, list[str]] = defaultdict(list)
    for name, each in known.items():
        for part in dict.fromkeys(part for n in each if isinstance(n, str) for part in entries[n]):
            inputs_of[part].append(name)

    lines = [f"the shape of an input of {file_name} is not fixed"]
    lines += [f"  dimension {name!r}, of {_listed(inputs)}" for name, inputs in inputs_of.items()]
    for each in dict.fromkeys(each for each in known.values() if None in each):
        inputs = [name for name in known if known[name] == each]
        lines.append(f"  the axes without a name in {shape_text(each)}, of {_listed(inputs)}")
    lines += [f"  all axes of {_listed(shapeless)}"] * bool(shapeless)

    free = [name for name in patterns if name not in tied]
    state = _likely_state(free, outputs)
    kept = {*tied, *(name for pair in state.items() for name in matching(*pair, free))}
    named = _with_names(known, kept)
    flags = [f"--input-shape {shell_word(name)}=D0xD1x..." for name in shapeless]
    flags += [
        f"--input-shape {shell_word(name)}={shell_word(shape_text(named[name]))}"
        for name, each in known.items()
        if None in each
    ]
    flags += [f"--size {shell_word(name)}={value}" for name, value in _likely_sizes(named, dimensions, kept).items()]
    flags += [f"--state {shell_word(f'{name}={output}')}" for name, output in state.items()]
    hint = "give each a number or bounds with --size, or an input its shape with --input-shape. With your own numbers:"
    return Error("\n".join(lines), f"{hint}\n  {' '.join(flags)}")


def _entries(patterns: Mapping[str, Pattern], dimensions: Dimensions) -> dict[str, list[str]]:
    """For each dimension, the names to give. That is a sum itself, if a run could not tell its parts apart."""
    parts = {n: dimensions.unfixed(n) for each in patterns.values() for n in each if isinstance(n, str)}
    alone = {each[0] for each in parts.values() if len(each) == 1}
    return {name: [name] if len(set(each) - alone) > 1 else each for name, each in parts.items()}


def _listed(inputs: Sequence[str]) -> str:
    more = len(inputs) - _MOST_NAMED_INPUTS
    return ", ".join(map(repr, inputs[:_MOST_NAMED_INPUTS])) + f" and {more} more" * (more > 0)


def _with_names(patterns: Mapping[str, Pattern], state: Collection[str]) -> dict[str, Pattern]:
    """Inputs that are declared alike, such as tokens and their mask, share the names of their axes."""
    taken = {n for each in patterns.values() for n in each}
    recurrent = {each for name, each in patterns.items() if name in state and len(each) == 3 and each[0] is not None}

    def name_of(each: Pattern, axis: int) -> str:
        if axis == (1 if each in recurrent else 0) and len(each) > 1:
            return "batch"
        is_side = len(each) == 4 and each[1:].count(None) == 2
        word = _SIDES[each[1:axis].count(None)] if is_side else "length"
        taken.add(name := next(x for k in range(1, len(taken) + 2) if (x := word + str(k) * (k > 1)) not in taken))
        return name

    named = {
        each: tuple(name_of(each, axis) if n is None else n for axis, n in enumerate(each))
        for each in dict.fromkeys(patterns.values())
    }
    return {name: named[each] for name, each in patterns.items()}


def _likely_state(inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, str]:
    left = dict.fromkeys(inputs)
    state: dict[str, str] = {}
    for pattern, replacement in _USUAL_TIES:
        fitting = matching(pattern, replacement, left)
        # An encoder's keys and values are computed once, and are no cache that each step returns.
        pairs = {name: output for name, output in fitting.items() if output in outputs and ".encoder." not in name}
        if 0 < len(pairs) < len(left) and len(pairs) < len(outputs):  # A model needs an input and an output too.
            state |= {pattern: replacement} if len(pairs) == len(fitting) > 1 else _by_layer(pairs, left)
            left = {name: None for name in left if name not in pairs}
    return state


def _by_layer(pairs: dict[str, str], inputs: Collection[str]) -> dict[str, str]:
    """The same ties with a * for each layer's number, if that is shorter."""
    starred = {re.sub(r"\d+", "*", x, count=1): re.sub(r"\d+", "*", y, count=1) for x, y in pairs.items()}
    meant = {x: y for pair in starred.items() for x, y in matching(*pair, inputs).items()}
    return starred if meant == pairs and len(starred) < len(pairs) else pairs


def _likely_sizes(patterns: Mapping[str, Pattern], dimensions: Dimensions, state: set[str]) -> dict[str, str]:
    axes = [(name, k, n) for name, each in patterns.items() for k, n in enumerate(each) if isinstance(n, str)]
    plain = list(dict.fromkeys(n for name, _, n in axes if name not in state))
    batches = {n for name, k, n in axes if (k == 0 and len(patterns[name]) > 1) or "batch" in n.lower()}
    inner = [n for n in dict.fromkeys(n for name, _, n in axes if name in state) if n not in {*plain, *batches}]
    pasts = sorted((n for n in inner if "past" in n.lower()), key=lambda n: "sliding" in n) or inner[:1]
    sizes = {}
    for part in (part for each in _entries(patterns, dimensions).values() for part in each):
        is_side = part.lower().rstrip("0123456789").rpartition("_")[2] in _SIDES
        varying = "0..2047" if part in pasts else "64" if part in inner else "32..640:32" if is_side else "1..512"
        sizes[part] = "1" if part in batches else varying
    if pasts:
        sizes |= {other: shell_word(pasts[0]) for other in pasts[1:] if other in sizes}
        # A mask covers the cache and the new tokens. Some exporters call its length "past_sequence_length + 1".
        totals = [n for n in plain if "total" in n or sum_terms(n) == [(1, pasts[0]), (1, "")]]
        new = [n for n in plain if n not in {*totals, *batches} and "encoder" not in n and dimensions.parts(n) == [n]]
        sizes |= {total: shell_word(f"{pasts[0]}+{new[0]}") for total in totals if len(new) == 1}
    return sizes
