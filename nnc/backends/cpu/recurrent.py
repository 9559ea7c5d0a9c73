"""Tasks for the recurrent layers."""

from collections.abc import Iterator
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.backends.cpp import Constant, Instance, struct
from nnc.backends.cpu.formulas import vector_formula
from nnc.backends.cpu.tiling import LINE_FLOATS, Tile, best_tile, chunks_for, even_block
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ir import Array, Value, divide_up, fixed, most, round_up
from nnc.ops.recurrent import NORM_EPSILON
from nnc.targets import InstructionSet

_MATRICES = ("weights", "bias", "projection", "projection_bias")
_OPERANDS = ("hidden", "lengths", "carry", "cell", "peepholes", "gains", "shifts", *_MATRICES)
_CYCLES_PER_GATE_VECTOR = 16
_TILES_PER_COLD_BLOCK = 4


class _Product(NamedTuple):
    """Mirrors StateProduct in cpp_runtime/kernels/recurrent.h."""

    weights: Value
    bias: Value | None
    columns: slice
    tile: Tile
    cycles: float

    @property
    def padded_columns(self) -> int:
        return self.tile.padded(self.columns.stop - self.columns.start)

    def packed(self) -> Array:
        weights, bias = self.weights.data, self.bias.data if self.bias else np.zeros(self.weights.shape[0])
        assert weights is not None and bias is not None
        return self.tile.pack(bias[None, self.columns], weights[self.columns].T[None])


def recurrent_tasks(layer: Layer, op: ops.Recurrent, isa: InstructionSet) -> Iterator[Task]:
    given, node = op.named(layer.inputs), layer.node
    x, sequence = given["x"], node.outputs[0]
    (steps, batch, _), columns = sequence.shape, fixed(x.shape[-1])
    width, units = fixed(sequence.shape[-1]), columns // op.gate_count
    if lengths := given.get("lengths"):
        check = Instance("LengthsInRange", "kernels/recurrent.h", (struct("Geometry", batch=batch, steps=steps),))
        failure = f"layer {node.name!r}: a sequence length is out of range for {steps} steps"
        yield Task((node,), (lengths,), (), lambda _: Kernel(check, "check lengths", failure=failure))

    packs_ahead = all(given[name].data is not None for name in _MATRICES if name in given)
    inputs = {name: value for name, value in given.items() if not (packs_ahead and name in _MATRICES)}
    rows = _block_rows(isa, most(batch), given["weights"])
    products = _products(op, given, isa, rows)
    # A cell's template takes a tile for every product that it can have.
    tiles = [products[0].tile.type] + ([] if isinstance(op, ops.Rnn) else [products[-1].tile.type])
    formulas = [vector_formula(value) for f in fields(op) if isinstance(value := getattr(op, f.name), ops.Formula)]
    packed_floats = sum((fixed(product.weights.shape[1]) + 1) * product.padded_columns for product in products)
    parts = [0 if packs_ahead else packed_floats, rows * width, rows * units * isinstance(op, ops.Lstm)]
    parts.append(rows * sum(product.padded_columns for product in products))
    step_cycles = sum(p.cycles for p in products) + rows * divide_up(columns, isa.lanes) * _CYCLES_PER_GATE_VECTOR

    geometry = struct(
        "Geometry",
        steps=steps,
        batch=batch,
        gates=op.gate_count,
        units=units,
        width=width,
        block_rows=rows,
        reverse=op.reverse,
        **{name: list(inputs).index(name) if name in inputs else 0 for name in _OPERANDS},
        **_cell_geometry(op),
    )
    kernel = Kernel(
        Instance(op.kind, "kernels/recurrent_cells.h", (geometry, *tiles, *formulas)),
        f"{op.kind.upper()}, {steps} step{'s' * (steps != 1)}{' in reverse' * op.reverse}, {products[0].tile}",
        np.concatenate([product.packed() for product in products]) if packs_ahead else None,
        scratch_bytes=sum(4 * round_up(floats, LINE_FLOATS) for floats in parts),
        chunks=chunks_for(step_cycles, divide_up(batch, rows) * steps) if rows < most(batch) else 0,
    )
    yield Task((node,), tuple(inputs.values()), node.outputs, lambda _: kernel)


def _block_rows(isa: InstructionSet, batch: int, weights: Value) -> int:
    """Each block reads all the weights at every step, so it is a single tile only if they stay in the cache."""
    tile, _ = best_tile(isa, batch, fixed(weights.shape[1]), fixed(weights.shape[0]))
    return even_block(batch, tile.rows * (1 if weights.type.nbytes < isa.cache_bytes else _TILES_PER_COLD_BLOCK))


def _products(op: ops.Recurrent, given: dict[str, Value], isa: InstructionSet, rows: int) -> list[_Product]:
    def product(weights: Value, bias: Value | None, start: int = 0, stop: int | None = None) -> _Product:
        stop, depth = stop or fixed(weights.shape[0]), fixed(weights.shape[1])
        return _Product(weights, bias, slice(start, stop), *best_tile(isa, rows, depth, stop - start))

    weights, bias = given["weights"], given.get("bias")
    if isinstance(op, ops.Gru) and not op.linear_before_reset:
        candidate = 2 * fixed(weights.shape[1])
        return [product(weights, bias, stop=candidate), product(weights, bias, start=candidate)]
    if "projection" in given:
        return [product(weights, bias), product(given["projection"], given.get("projection_bias"))]
    return [product(weights, bias)]


def _cell_geometry(op: ops.Recurrent) -> dict[str, Constant]:
    if isinstance(op, ops.Gru):
        return {"linear_before_reset": op.linear_before_reset}
    if not isinstance(op, ops.Lstm):
        return {}
    return {
        **{f"{name}_gate": op.gates.find(name[0]) for name in ("input", "forget", "candidate", "output")},
        "projects": "projection" in op.operands,
        "every_cell": op.every_cell,
        "epsilon": NORM_EPSILON,
    }
