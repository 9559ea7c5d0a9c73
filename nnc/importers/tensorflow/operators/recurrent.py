"""The fused cells. One matrix [features + units, gates * units] holds the weights of the input and of the state."""

from collections.abc import Callable

import numpy as np

from nnc import ops
from nnc.importers.layers import clipped, composed, dense, input_projection, zeros
from nnc.importers.operands import cast, require_rank
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, INT32, Value, fixed


def _block_lstm(gates: str) -> Callable[..., list[Value]]:
    def convert(
        length: Value | None,
        x: Value,
        cell: Value,
        hidden: Value,
        weights: Value,
        input_peephole: Value,
        forget_peephole: Value,
        output_peephole: Value,
        bias: Value,
        *,
        cell_clip: float,
        use_peephole: bool,
        forget_bias: float = 0,
    ) -> list[Value]:
        require_rank(x, 3)
        require_rank(cell, 2, "cell state")
        (_, batch, features), units = x.shape, fixed(cell.shape[1])
        of_x, of_hidden = ops.split(ops.transpose(weights, (1, 0)), 1, [features, units])
        offsets = np.repeat([forget_bias * (gate == "f") for gate in gates], units).astype(FLOAT32)
        shares = input_projection(x, of_x, ops.Add(bias, offsets))
        peepholes = {"i": input_peephole, "f": forget_peephole, "o": output_peephole} if use_peephole else {}
        hiddens, _, cells = ops.Lstm(gates=gates, finish_cell=composed(clipped(cell_clip)), every_cell=True).over(
            shares,
            hidden=hidden,
            cell=cell,
            weights=of_hidden,
            peepholes=ops.concat([peepholes.get(gate, zeros(units)) for gate in gates], 0) if peepholes else None,
            lengths=length and ops.broadcast_to(cast(length, INT32), [batch]),
        )

        # Only training reads the gates, so these usually leave the graph again.
        sums = ops.Add(shares, dense(_before_each_step(hidden, hiddens), 2, of_hidden, None))
        totals = dict(zip(gates, ops.split(sums, 2, [units] * 4), strict=True))
        for gate, peephole in peepholes.items():
            seen = cells if gate == "o" else _before_each_step(cell, cells)
            totals[gate] = ops.Add(totals[gate], ops.Mul(seen, peephole))
        i, f, o = (ops.Sigmoid(totals[gate]) for gate in "ifo")
        return [i, cells, f, o, ops.Tanh(totals["c"]), ops.Tanh(cells), hiddens]

    return convert


def _before_each_step(first: Value, after_each: Value) -> Value:
    return ops.concat([ops.unsqueeze(first, [0]), ops.slice_axes(after_each, {0: slice(-1)})], 0)


def _lstm_block_cell(
    x: Value, *operands: Value, forget_bias: float, cell_clip: float, use_peephole: bool
) -> list[Value]:
    options = {"forget_bias": forget_bias, "cell_clip": cell_clip, "use_peephole": use_peephole}
    results = _block_lstm("icfo")(None, ops.unsqueeze(x, [0]), *operands, **options)
    return [ops.squeeze(result, [0]) for result in results]


def _gru_block_cell(
    x: Value, hidden: Value, gate_weights: Value, candidate_weights: Value, gate_bias: Value, candidate_bias: Value
) -> list[Value]:
    def layer(state: Value, weights: Value, bias: Value) -> Value:
        return dense(ops.concat([x, state], 1), 1, ops.transpose(weights, (1, 0)), bias)

    reset, update = ops.split(ops.Sigmoid(layer(hidden, gate_weights, gate_bias)), 1, [hidden.shape[1]] * 2)
    candidate = ops.Tanh(layer(ops.Mul(hidden, reset), candidate_weights, candidate_bias))
    return [reset, update, candidate, ops.Add(ops.Mul(update, ops.Sub(hidden, candidate)), candidate)]


CONVERTERS: dict[str, Converter] = {
    "BlockLSTM": _block_lstm("icfo"),
    "BlockLSTMV2": _block_lstm("ifco"),
    "GRUBlockCell": _gru_block_cell,
    "LSTMBlockCell": _lstm_block_cell,
}
