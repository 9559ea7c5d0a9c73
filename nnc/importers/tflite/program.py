"""A TFLite model with its variables and its other subgraphs.

A variable becomes a chain of ordinary tensors, one for each value that it takes. An operator with subgraphs takes
the variables that they use as further inputs, and gives those that they change as further outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.importers.control import Body, run_branch, run_while
from nnc.importers.offsets import Offset, offsets
from nnc.importers.source import Converter, Layer
from nnc.importers.tf_common.shaping import sized_slice
from nnc.importers.tflite.file import ModelFile, items, text
from nnc.importers.tflite.model import TfliteModel
from nnc.importers.tflite.tensors import element_type
from nnc.importers.translation import translate_body
from nnc.ir import TensorType, Value, constant, limits
from nnc.ops.control import PutRow

# The options that name each operator's subgraphs.
_SUBGRAPHS = {
    "CALL": ("subgraph",),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}
OPERATORS = ("ASSIGN_VARIABLE", "CALL_ONCE", "READ_VARIABLE", "VAR_HANDLE", *_SUBGRAPHS)

# After their own results, their converters give the new value of each input that is a variable tensor.
_UPDATING = ("LSTM", "RNN", "SVDF")

_Key = tuple[str, int | None]  # A resource's name, or a variable tensor's with its subgraph.


class Program(TfliteModel):
    """`callers` are the subgraphs that lead to this one. `handles` are the resources that it gets, by position."""

    def __init__(self, file: ModelFile, callers: Sequence[int] = (), handles: Mapping[int, _Key] = {}) -> None:
        super().__init__(file)
        self._path = (*callers, file.index)
        self._handles = {name: handles[k] for k, name in enumerate(self.inputs) if k in handles}
        self._first: dict[_Key, str] = {}
        self._latest: dict[_Key, str] = {}
        self._initial: dict[_Key, Callable[[], Value]] = {}
        self._converters: dict[Layer, Converter] = {}
        self.layers = _fuse_list_writes([self._rewritten(layer) for layer in self.layers], self._converters)
        self.outputs = [self._current(name) for name in self.outputs]
        self.variables = {self._first[key]: last for key, last in self._latest.items() if last != self._first[key]}

    def with_signature(self, name: str | None) -> "Program":
        return self if (file := self._file.with_signature(name)) is self._file else Program(file)

    def constant(self, tensor: str) -> Value | None:
        key = next((key for key, first in self._first.items() if first == tensor), None)
        if key is None:
            return super().constant(tensor)
        if key not in self._initial:
            raise InvalidModel(f"the variable {key[0]!r} is read before anything gives it a value")
        return self._initial[key]()

    def converter(self, layer: Layer) -> Converter:
        return self._converters.get(layer) or super().converter(layer)

    def _rewritten(self, layer: Layer) -> Layer:
        kept = [name for name in layer.inputs if self._is_variable(name)]
        if layer.kind in OPERATORS and layer not in self._custom_layers:
            layer, converter = self._structural(replace(layer, inputs=tuple(map(self._current, layer.inputs))))
            self._converters[layer] = converter
            return layer
        if layer in self._custom_layers or not (kept or any(map(self._is_variable, layer.outputs))):
            return layer
        inputs = tuple(map(self._current, layer.inputs))
        states = [name if name in kept else "" for name in layer.inputs if name and self._tensors[name].isVariable]
        written = [*layer.outputs, *(states if layer.kind.endswith(_UPDATING) else ())]
        outputs = (self._assign(self._tensor_key(n), n) if self._is_variable(n) else n for n in written)
        return replace(layer, inputs=inputs, outputs=tuple(outputs))

    def _structural(self, layer: Layer) -> tuple[Layer, Converter]:
        options, layer = layer.attributes, replace(layer, attributes={})
        if layer.kind == "VAR_HANDLE":
            name = "/".join(text(options[part]) for part in ("container", "shared_name") if options.get(part))
            self._handles |= dict.fromkeys(layer.outputs, (name or layer.name, None))
            return layer, lambda: constant(0)
        if layer.kind == "CALL_ONCE":
            self._initialise(self._subgraph(options.get("init_subgraph_index", 0), {}))
            return layer, lambda: []
        if layer.kind in _SUBGRAPHS:
            return self._with_subgraphs(layer, [options.get(option, 0) for option in _SUBGRAPHS[layer.kind]])
        is_read = layer.kind == "READ_VARIABLE"
        if (len(layer.inputs), len(layer.outputs)) != ((1, 1) if is_read else (2, 0)):
            raise InvalidModel(f"a {layer.kind} has {len(layer.inputs)} input(s) and {len(layer.outputs)} output(s)")
        if (key := self._handles.get(layer.inputs[0])) is None:
            raise Unsupported(f"which variable {layer.inputs[0]!r} stands for is not known at compile time")
        if is_read:
            return replace(layer, inputs=(self._read(key, layer.outputs[0]),)), lambda value: value
        written = self._assign(key, layer.inputs[1])
        return replace(layer, name=written, inputs=layer.inputs[1:], outputs=(written,)), lambda value: value

    def _with_subgraphs(self, layer: Layer, indices: Sequence[int]) -> tuple[Layer, Converter]:
        operands = layer.inputs[layer.kind == "IF" :]
        handles = {k: self._handles[name] for k, name in enumerate(operands) if name in self._handles}
        bodies = [self._subgraph(index, handles) for index in indices]
        tables = {key: body._tensors[first] for body in bodies for key, first in body._first.items()}
        changed = {key for body in bodies for key, first in body._first.items() if first in body.variables}
        for body in bodies:
            self._initial = body._initial | self._initial
        inputs = [self._read(key, table) for key, table in tables.items()]
        outputs = [self._assign(key, table) if key in changed else "" for key, table in tables.items()]
        runs = [partial(body._run, list(tables)) for body in bodies]
        if layer.kind == "WHILE":
            if bodies[0].variables:
                raise Unsupported(f"the condition of the loop {layer.name!r} changes a variable")
            self._handles |= {name: handles[k] for k, name in enumerate(layer.outputs) if k in handles}
        name = layer.name or next(filter(None, outputs), "")
        threaded = replace(layer, name=name, inputs=(*layer.inputs, *inputs), outputs=(*layer.outputs, *outputs))
        return threaded, _converter(layer.kind, runs)

    def _subgraph(self, index: int, handles: Mapping[int, _Key]) -> "Program":
        return Program(self._file.subgraph(index, self._path), self._path, handles)

    def _run(self, keys: Sequence[_Key], operands: Sequence[Value]) -> list[Value]:
        """The subgraph's outputs and then the variables, for its inputs and then the variables."""
        count = len(self.inputs)
        ops.require(len(operands) == count + len(keys), f"its subgraph takes {count} inputs")
        values = dict(zip(keys, operands[count:], strict=True))
        given = dict(zip(self.inputs, operands, strict=False)) | {name: values[k] for k, name in self._first.items()}
        results = translate_body(self, given, [*self.outputs, *self._latest.values()])
        values |= zip(self._latest, results[len(self.outputs) :], strict=True)
        return [*results[: len(self.outputs)], *values.values()]

    def _initialise(self, once: "Program") -> None:
        def value_of(tensor: str) -> Value:
            return translate_body(once, {}, [tensor])[0]

        self._initial |= {key: partial(value_of, last) for key, last in once._latest.items()}

    def _is_variable(self, name: str) -> bool:
        """A variable tensor that is also an input gets its value from the caller."""
        return (
            bool(name) and self._tensors[name].isVariable and name in self._names.values() and name not in self.inputs
        )

    def _tensor_key(self, name: str) -> _Key:
        key = name, self._path[-1]
        self._first.setdefault(key, name)
        self._initial.setdefault(key, partial(_zero_state, self._file, self._tensors[name], name))
        return key

    def _current(self, name: str) -> str:
        return self._read(self._tensor_key(name), name) if self._is_variable(name) else name

    def _read(self, key: _Key, like: Any) -> str:
        """`like` is a tensor of the variable's type, by name or as a table."""
        if key not in self._first:
            self._first[key] = self._new_tensor(key[0], like)
        return self._latest.setdefault(key, self._first[key])

    def _assign(self, key: _Key, like: Any) -> str:
        self._read(key, like)
        self._latest[key] = self._new_tensor(key[0], like)
        return self._latest[key]

    def _new_tensor(self, name: str, like: Any) -> str:
        while name in self._tensors:
            name += "'"
        self._tensors[name] = self._tensors[like] if isinstance(like, str) else like
        return name


def _converter(kind: str, runs: Sequence[Body]) -> Converter:
    if kind == "IF":
        return lambda condition, *operands: run_branch(condition, operands, *runs)
    if kind == "WHILE":
        return lambda *operands: run_while(runs[0], runs[1], operands)
    return lambda *operands: runs[0](operands)


def _zero_state(file: ModelFile, table: Any, name: str) -> Value:
    """A variable tensor starts at the number that means zero."""
    type_ = TensorType(tuple(items(table.shape)), element_type(table.type))
    zero_points = items(table.quantization.zeroPoint) if table.quantization and type_.dtype.kind in "iu" else []
    limits.spend_bytes(type_.nbytes)
    zeros = np.full(type_.shape, np.array(next(iter(zero_points), 0)).astype(type_.dtype))
    if (stored := file.data(table)).any() and stored.tobytes() != zeros.tobytes():
        raise Unsupported(f"variable tensors start at zero, but the file gives {name!r} other values")
    return constant(zeros, name=name)


def _fuse_list_writes(layers: Sequence[Layer], converters: dict[Layer, Converter]) -> list[Layer]:
    """TensorFlow's converter writes list[i] = x as concatenate(list[:i], [x], list[i + 1:]), whose parts vary in size.

    Each such concatenation reads past its slices instead, and gets its own entry in `converters`.
    """
    slices = {name: x.inputs for x in layers if x.kind == "SLICE" and len(x.inputs) == 3 for name in x.outputs}
    computed = {name for layer in layers for name in layer.outputs}
    result = list(layers)
    for position, layer in enumerate(layers):
        if layer.kind == "CONCATENATION" and len(layer.inputs) == 3 and not layer.attributes:
            before, after = slices.get(layer.inputs[0]), slices.get(layer.inputs[2])
            if before and after and before[0] == after[0] and {before[2], after[1]} <= computed:
                result[position] = replace(layer, inputs=(*before, layer.inputs[1], *after[1:]))
                converters[result[position]] = _write_row
    return result


def _write_row(x: Value, begin: Value, size: Value, item: Value, rest_begin: Value, rest_size: Value) -> Value:
    begins, sizes, rest_begins, rest_sizes = (offsets(v, "slice") for v in (begin, size, rest_begin, rest_size))

    def reaches_end(sizes: Sequence[Offset]) -> bool:
        return all(n in (Offset(-1), Offset(extent)) for n, extent in zip(sizes[1:], x.shape[1:], strict=True))

    if (
        not sizes[0].is_known
        and rest_begins[0].since(sizes[0]) == 1
        and {*begins, *rest_begins[1:]} == {Offset(0)}
        and rest_sizes[0] == Offset(-1)
        and reaches_end(sizes)
        and reaches_end(rest_sizes)
    ):
        return PutRow()(x, sizes[0].value, ops.squeeze(item, [0]))
    return ops.concat([sized_slice(x, begin, size), item, sized_slice(x, rest_begin, rest_size)], 0)
