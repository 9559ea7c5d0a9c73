"""Tensors that are kept between runs: the file's own variables, and the outputs that the user ties to inputs."""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nnc.errors import Error, InvalidModel, Unsupported, shell_word, unknown_name
from nnc.importers.source import SourceModel
from nnc.ir import FLOAT16, FLOAT32, Array, Dim, Value, Variable, least, sizes_in
from nnc.ops import Cast

_log = logging.getLogger(__name__)


def matching(pattern: str, replacement: str, names: Collection[str]) -> dict[str, str]:
    """The names that fit a pattern, each with the replacement, in which `*` stands for the same text."""
    before, star, after = pattern.partition("*")
    if not star or pattern in names:
        return {pattern: replacement} if pattern in names else {}
    fitting = (name for name in names if name.startswith(before) and name[len(before) :].endswith(after))
    return {name: replacement.replace("*", name[len(before) : len(name) - len(after)]) for name in fitting}


def find_ties(
    model: SourceModel, state: Mapping[str, str], inputs: Sequence[str], tensors: Collection[str]
) -> dict[str, str]:
    """For each of `inputs` that `state` ties, the name of its output."""
    by_tensor = {model.input_tensor(name): name for name in inputs}
    ties: dict[str, str] = {}
    for pattern, replacement in state.items():
        if name := by_tensor.get(model.input_tensor(pattern)):
            found = {name: replacement}
        elif (stars := pattern.count("*")) > 1 or replacement.count("*") != stars:
            hint = "write one * on each side or none, as in 'past_key_values.*=present.*'"
            raise Error(f"the state {pattern}={replacement} does not pair inputs with outputs", hint)
        elif not (found := matching(pattern, replacement, inputs)):
            if matching(pattern, "", model.default_outputs()):
                hint = f"the input comes first: --state {shell_word(f'{replacement}={pattern}')}"
                raise Error(f"the state {pattern!r} names outputs", hint)
            error = unknown_name("input", pattern.replace("*", ""), inputs)
            raise Error(f"the state {pattern!r} matches no input", error.hint)
        for name, output in found.items():
            if model.output_tensor(output) not in tensors:
                error = unknown_name("output", output, model.default_outputs())
                raise Error(f"the state ties the input {name!r} to {output!r}, which is no output", error.hint)
            if ties.setdefault(name, output) != output:
                raise Error(f"the state ties the input {name!r} both to {ties[name]!r} and to {output!r}")
    return ties


def stored_initial(model: SourceModel, variable: str) -> Array:
    if (stored := model.constant(variable)) is None or stored.data is None:
        raise InvalidModel(f"the variable {variable!r} is read before anything gives it a value")
    return stored.data


def own_variable(start: Value, end: Value, initial: Array) -> Variable:
    end = _narrowed(start, end)
    if (end.shape, end.dtype) != (start.shape, start.dtype):
        raise Unsupported(f"the variable {start.name!r} changes from {start.type} to {end.type}, but must not")
    return Variable(start, end, initial)


def tied_variable(model: SourceModel, start: Value, end: Value, output: str) -> Variable:
    """Along an axis that has a size, the output may be longer or shorter than the input."""
    before, after = model.declaration(model.input_tensor(start.name)), model.declaration(model.output_tensor(output))
    end = end if after.dtype else _narrowed(start, end)
    tie = f"the state ties the input {start.name!r}, {start.type}, to the output {output!r}, {end.type}"
    if (end.dtype, end.rank) != (start.dtype, start.rank):
        raise Error(f"{tie}, but their {'types' if end.dtype != start.dtype else 'ranks'} differ")
    if before.quantization != after.quantization:
        raise Unsupported(f"{tie}, but their quantization differs", "leave it out of --state, and rescale it yourself")
    for axis, (was, now) in enumerate(zip(start.shape, end.shape, strict=True)):
        if was != now and not isinstance(was, Dim):
            hint = "if it is a cache that grows, give that axis bounds, as in --size past_sequence_length=0..2047"
            raise Error(f"{tie}, but axis {axis} differs", hint)
    zero = 0 if not before.quantization or before.quantization.axis is not None else before.quantization.zero_point[0]
    return Variable(start, end, np.full(tuple(map(least, start.shape)), zero, start.dtype))


def warn_of_stuck_sizes(state: Sequence[Variable]) -> None:
    kept = [was for start, end, _ in state for was, now in zip(start.shape, end.shape, strict=True) if was == now]
    for size in sizes_in(kept):
        message = "the state starts with %s=%d and keeps that, so no run can have another; fix it with --size %s=N"
        _log.warning(message, size.name, size.least, shell_word(size.name))


def _narrowed(start: Value, end: Value) -> Value:
    return Cast(FLOAT16)(end, name=start.name) if (start.dtype, end.dtype) == (FLOAT16, FLOAT32) else end
