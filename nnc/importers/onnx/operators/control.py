"""Operators that only choose or pass on values, and loops."""

import typing
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from onnx import GraphProto

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.importers.control import Body, as_condition, run_branch, run_loop
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import converts, scalar, to_front
from nnc.importers.onnx.operators.sequences import Tensors, only_appends
from nnc.importers.operands import cast, known_extents
from nnc.ir import INT32, INT64, Value, constant, most


@converts("Identity")
def identity(x: Value) -> Value:
    return x


@converts("If")
def branch(
    condition: Value, *captured: Value, then_branch: GraphProto, else_branch: GraphProto, layer: NodeLayer
) -> list[Value]:
    def body(graph: GraphProto) -> Body:
        return lambda operands: _body(layer, graph, operands)([])

    return run_branch(condition, captured, body(then_branch), body(else_branch))


@converts("Loop")
def loop(*given: Value | None, body: GraphProto, layer: NodeLayer) -> list[Value]:
    """The body's condition counts even without a first one: so ONNX Runtime has it, against the specification."""
    operands = [*given, *[None] * (len(layer.inputs) - len(given))]
    own = len(layer.node.input)
    (limit, condition), initial = [*operands[:own], None, None][:2], _present(operands[2:own])
    run = _body(layer, body, _present(operands[own:]))
    ops.require(len(body.output) > len(initial), "its body gives fewer values than it carries")
    # Some exporters declare the step's number and the condition as vectors of one element.
    ranks = [len(info.type.tensor_type.shape.dim) for info in body.input[:2]]

    def continues(steps: Value, wish: Value | None) -> Value:
        wanted = as_condition(wish) if wish else constant(True)
        if limit is None or (wanted.data is not None and not wanted.data):
            return wanted
        return ops.And(wanted, ops.Less(steps, cast(scalar(limit, "trip count"), INT64)))

    def step(appended: Sequence[int], carried: Sequence[Value]) -> list[Value]:
        """What is appended to a sequence becomes a further row, and the sequence stays as it was."""
        leading = (ops.reshape(x, (1,) * rank) for x, rank in zip((carried[1], carried[0]), ranks, strict=False))
        wish, *results = run([*leading, *(Tensors([]) if k in appended else x for k, x in enumerate(carried[2:]))])
        for k in appended:
            results += typing.cast(Tensors, results[k]).items
            results[k] = initial[k]
        steps = ops.Add(carried[1], 1)
        return [continues(steps, wish), steps, *results]

    def results_of(appended: Sequence[int]) -> list[Value]:
        start, count = constant(0, INT64), len(body.output) - 1
        rows = count - len(initial) + len(appended)
        results = run_loop(partial(step, appended), [continues(start, condition), start, *initial], rows)[2:]
        for k, stack in zip(appended, results[count:], strict=True):
            results[k] = typing.cast(Tensors, initial[k]).extended(stack)
        return results[:count]

    ports = enumerate(zip(initial, body.input[2:], body.output[1:], strict=False))
    if appended := [k for k, (x, a, b) in ports if isinstance(x, Tensors) and only_appends(body, a.name, b.name)]:
        with suppress(InvalidModel):  # The tensors differ in shape, so they cannot be rows.
            return results_of(appended)
    return results_of([])


@converts("Scan", since=9)
def scan(
    *operands: Value,
    body: GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    layer: NodeLayer,
) -> list[Value]:
    own = len(layer.node.input)
    initial, scanned = _split_scanned(operands[:own], num_scan_inputs)
    inputs = [
        _directed(ops.transpose(x, to_front(axis, x.rank)), backward)
        for x, axis, backward in _each(scanned, scan_input_axes, scan_input_directions)
    ]
    results = _scan(_body(layer, body, operands[own:]), initial, inputs, len(body.output))
    return results[: len(initial)] + [
        ops.transpose(_directed(y, backward), ops.Transpose(to_front(axis, y.rank)).inverse.permutation)
        for y, axis, backward in _each(results[len(initial) :], scan_output_axes, scan_output_directions)
    ]


@converts("Scan")
def batched_scan(
    lengths: Value | None,
    *operands: Value,
    body: GraphProto,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
    layer: NodeLayer,
) -> list[Value]:
    """In opset 8 every operand has a batch axis first, which an outer scan takes."""
    own = len(layer.node.input) - 1
    run, (_, scanned) = _body(layer, body, operands[own:]), _split_scanned(operands[:own], num_scan_inputs)
    if lengths and set(known_extents(lengths, "sequence lengths")) != {scanned[0].shape[1]}:
        raise Unsupported("sequences of several lengths leave parts of its results undefined", "use opset 9 or later")

    def one_of_batch(rows: Sequence[Value]) -> list[Value]:
        initial, sequences = _split_scanned(rows, num_scan_inputs)
        inputs = [_directed(x, backward) for x, _, backward in _each(sequences, (), directions)]
        return _scan(run, initial, inputs, len(body.output))

    return _scan(one_of_batch, [], operands[:own], len(body.output))


def _scan(run: Body, initial: Sequence[Value], inputs: Sequence[Value], result_count: int) -> list[Value]:
    lengths = {x.shape[0] for x in inputs}
    ops.require(len(lengths) == 1, f"its scanned inputs have the lengths {sorted(lengths, key=most)}")
    ops.require(result_count >= len(initial), "its body gives fewer values than it carries")
    (length,) = lengths

    def step(carried: Sequence[Value]) -> list[Value]:
        rows = [ops.Gather(0)(x, carried[1]) if length != 0 else _zero_row(x) for x in inputs]
        steps = ops.Add(carried[1], 1)
        return [ops.Less(steps, length), steps, *run([*carried[2:], *rows])]

    start = constant(0, INT32)
    return run_loop(step, [ops.Less(start, length), start, *initial], result_count - len(initial))[2:]


def _zero_row(x: Value) -> Value:
    return ops.broadcast_to(constant(0, x.dtype), x.shape[1:])


def _body(layer: NodeLayer, graph: GraphProto, captured: Sequence[Value]) -> Body:
    outer = dict(zip(layer.inputs[len(layer.node.input) :], captured, strict=True))
    return lambda arguments: layer.scope.inline_body(graph, arguments, outer)


def _present(operands: Sequence[Value | None]) -> list[Value]:
    ops.require(all(operands), "one of the values that it carries is missing")
    return [x for x in operands if x]


def _split_scanned(operands: Sequence[Value], count: int) -> tuple[Sequence[Value], Sequence[Value]]:
    ops.require(0 < count <= len(operands), f"it cannot scan {count} of its {len(operands)} inputs")
    return operands[:-count], operands[-count:]


def _each(values: Sequence[Value], axes: Sequence[int], directions: Sequence[int]) -> Iterator[tuple[Value, int, int]]:
    return zip(values, axes or [0] * len(values), directions or [0] * len(values), strict=True)


def _directed(x: Value, backward: int) -> Value:
    return ops.slice_axes(x, {0: slice(None, None, -1)}) if backward else x
