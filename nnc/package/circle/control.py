"""Branches and loops as IF and WHILE, and recurrent layers as loops."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnc import ops
from nnc.ir import BOOL, INT32, Graph, Node, Value, constant, fixed, placeholder
from nnc.ops import bodies
from nnc.ops.bodies import Carried
from nnc.ops.control import If, Loop, PutRow
from nnc.ops.recurrent import NORM_EPSILON
from nnc.package.circle.builtin import Builtin, builtin
from nnc.passes.rewrite import Replacement, rewrite

_Operands = Mapping[str, Value]


@rewrite(ops.Recurrent)
def loop_over_steps(node: Node) -> Replacement:
    """Circle's own recurrent operators cannot start from a given state, and lack most of the variants."""
    op = node.op
    assert isinstance(op, ops.Recurrent)
    given = op.named(node.inputs)
    steps, by_step = fixed(given["x"].shape[0]), {"x": given["x"]}
    if "carry" in given:
        by_step["carry"] = ops.unsqueeze(given["carry"], [2])
    if "lengths" in given:
        by_step["active"] = ops.Less(np.arange(steps, dtype=INT32)[:, None, None], ops.unsqueeze(given["lengths"], [1]))

    def in_order(sequence: Value) -> Value:
        return ops.slice_axes(sequence, {0: slice(None, None, -1)}) if op.reverse else sequence

    row = {name: placeholder(name, x.shape[1:], x.dtype) for name, x in by_step.items()}
    initial = [given[name] for name in ("hidden", "cell") if name in given]
    current = [placeholder("", x.shape) for x in initial]
    hidden, *others = _step(op, row["x"], [ops.Mul(x, row["carry"]) if "carry" in row else x for x in current], given)
    ends = shown = [_applied(op.finish, hidden), *others]
    if "active" in row:
        shown = [ops.Where(row["active"], x, 0) for x in ends]
        ends = [ops.Where(row["active"], new, old) for new, old in zip(ends, current, strict=True)]
    every_cell = isinstance(op, ops.Lstm) and op.every_cell
    scanned = {row[name]: in_order(x) for name, x in by_step.items()}
    built = bodies.loop(steps, list(map(Carried, initial, current, ends)), scanned, shown[: 1 + every_cell])
    states, histories = built[: len(initial)], list(map(in_order, built[len(initial) :]))
    return [histories[0], states[0], *(histories[1:] if every_cell else states[1:])]


def _applied(formula: ops.Formula, x: Value) -> Value:
    return formula.trace([x], lambda literal: constant(literal.array), lambda op, operands: op(*operands))


def _product(x: Value, weights: Value, bias: Value | None = None) -> Value:
    return ops.Conv(ops.Window.of(()))(x, weights, bias or np.zeros(weights.shape[0], x.dtype))


def _parts(x: Value, axis: int, count: int) -> list[Value]:
    return ops.split(x, axis, [x.shape[axis] // count] * count)


def _step(op: ops.Recurrent, x: Value, states: Sequence[Value], given: _Operands) -> list[Value]:
    if isinstance(op, ops.Gru):
        return [_gru_step(op, x, states[0], given)]
    sums = ops.Add(x, _product(states[0], given["weights"]))
    if isinstance(op, ops.Lstm):
        return _lstm_step(op, sums, states[1], given)
    assert isinstance(op, ops.Rnn)
    return [_applied(op.activation, sums)]


def _gru_step(op: ops.Gru, x: Value, hidden: Value, given: _Operands) -> Value:
    inputs, weights = _parts(x, 1, 3), _parts(given["weights"], 0, 3)
    biases = _parts(given["bias"], 0, 3) if "bias" in given else []

    def share(gate: int, state: Value) -> Value:
        return _product(state, weights[gate], biases[gate] if biases else None)

    update, reset = (_applied(op.gate, ops.Add(inputs[gate], share(gate, hidden))) for gate in (0, 1))
    recalled = ops.Mul(reset, share(2, hidden)) if op.linear_before_reset else share(2, ops.Mul(reset, hidden))
    candidate = _applied(op.candidate, ops.Add(inputs[2], recalled))
    return ops.Add(ops.Mul(ops.Sub(1, update), candidate), ops.Mul(update, hidden))


def _lstm_step(op: ops.Lstm, sums: Value, cell: Value, given: _Operands) -> list[Value]:
    def gate(name: str, cell: Value) -> Value:
        def own(x: Value) -> Value:
            return _parts(x, -1, op.gate_count)[op.gates.index(name)]

        if name not in op.gates:
            return ops.Sub(1, gate("f" if name == "i" else "i", cell))
        total = _applied(op.finish_sum, own(sums))
        if "peepholes" in given and name != "c":
            total = _applied(op.finish_sum, ops.Add(total, ops.Mul(own(given["peepholes"]), cell)))
        if "gains" in given:
            total = ops.Add(
                ops.Mul(ops.Normalize((1,), NORM_EPSILON)(total), own(given["gains"])), own(given["shifts"])
            )
        return _applied(op.candidate if name == "c" else op.gate, total)

    cell = _applied(op.finish_cell, ops.Add(ops.Mul(gate("f", cell), cell), ops.Mul(gate("i", cell), gate("c", cell))))
    hidden = ops.Mul(gate("o", cell), _applied(op.squash, cell))
    if "projection" in given:
        hidden = _product(_applied(op.before_projection, hidden), given["projection"], given.get("projection_bias"))
    return [hidden, cell]


@rewrite(Loop)
def write_loop(node: Node) -> Replacement:
    """WHILE carries everything. A counted loop also carries the step's number, and the stacks that it fills."""
    op = node.op
    assert isinstance(op, Loop)
    starts = list(node.inputs)
    current = [placeholder("", x.shape, x.dtype) for x in starts]
    if op.steps is None:
        ends = [*bodies.inline(op.body, current), *current[op.carried :]]
        return _while(starts, current, ends, current[0])[: op.carried]
    step, stacks = placeholder("", (), INT32), [placeholder("", y.shape, y.dtype) for y in node.outputs[op.carried :]]
    results = bodies.inline(op.body, [ops.Gather(0)(x, step) if k in op.rows else x for k, x in enumerate(current)])
    filled = [PutRow()(stack, step, row) for stack, row in zip(stacks, results[op.carried :], strict=True)]
    built = _while(
        [*starts, constant(0, INT32), *(ops.Broadcast(y.shape)(np.zeros((), y.dtype)) for y in stacks)],
        [*current, step, *stacks],
        [*results[: op.carried], *current[op.carried :], ops.Add(step, 1), *filled],
        ops.Less(step, op.steps),
    )
    return [*built[: op.carried], *built[len(starts) + 1 :]]


def _while(starts: list[Value], current: list[Value], ends: list[Value], goes_on: Value) -> tuple[Value, ...]:
    assert goes_on.dtype == BOOL
    condition, body = (Graph(current, [("", y) for y in results]) for results in ([goes_on], ends))
    options = ("condSubgraphIndex", condition), ("bodySubgraphIndex", body)
    return Builtin("WHILE", tuple(x.type for x in current), options).apply(*starts)


@rewrite(If)
def write_branch(node: Node) -> Replacement:
    assert isinstance(node.op, If)
    options = tuple(zip(("thenSubgraphIndex", "elseSubgraphIndex"), node.op.bodies, strict=True))
    return Builtin("IF", tuple(y.type for y in node.outputs), options).apply(*node.inputs)


@rewrite(PutRow)
def write_put_row(node: Node) -> Value:
    x, index, row = node.inputs
    index = ops.reshape(index if index.dtype == INT32 else ops.Cast(INT32)(index), [1])
    start = ops.pad(ops.Where(ops.Less(index, 0), ops.Add(index, x.shape[0]), index), [(0, x.rank - 1)])
    return builtin("DYNAMIC_UPDATE_SLICE", x, x, ops.unsqueeze(row, [0]), start)


SPELLING = [loop_over_steps]
WRITING = [write_loop, write_branch, write_put_row]
