"""Tasks for Fourier transforms. cpp_runtime/kernels/fft.h describes the method and the tables."""

from collections.abc import Iterator
from math import isqrt, prod

import numpy as np

from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import LINE_FLOATS, chunks_for
from nnc.backends.kernel import Kernel, Task
from nnc.backends.layer import Layer
from nnc.ir import FLOAT32, Array, divide_up, round_up
from nnc.ops.fourier import FFT, Fourier, InverseRealFFT, RealFFT
from nnc.targets import InstructionSet


def fourier_tasks(layer: Layer, op: Fourier, isa: InstructionSet) -> Iterator[Task]:
    points = op.length if isinstance(op, FFT) else op.length // 2
    rows = _best_rows(points, isa.lanes)
    columns = points // rows
    tables = [
        _roots(np.arange(rows), rows),
        _roots(np.arange(columns), columns),
        _roots(np.outer(np.arange(rows), np.arange(columns)), points),
    ]
    if isinstance(op, RealFFT):
        tables.append(-0.5j * _roots(np.arange(points), op.length))
    elif isinstance(op, InverseRealFFT):
        tables.append(1j / op.length * _roots(-np.arange(points), op.length))
    plane = round_up(points, LINE_FLOATS)  # Planes start on cache lines.
    geometry = struct("Geometry", batch=prod(layer.inputs[0].shape[:-1]), rows=rows, columns=columns, plane=plane)
    kernel = Kernel(
        Instance(op.kind, "kernels/fft.h", (geometry,)),
        f"fft, {rows}x{columns} points",
        np.concatenate([part.reshape(-1) for table in tables for part in (table.real, table.imag)]).astype(FLOAT32),
        scratch_bytes=4 * plane * FLOAT32.itemsize,
        chunks=chunks_for(2 * layer.node.flops / isa.lanes),
    )
    yield layer.dense_task(kernel)


def _best_rows(points: int, lanes: int) -> int:
    """The matrix that fills the fewest vectors, along its rows and along its columns; of those, the squarest."""
    return min(
        (rows for rows in range(isqrt(points), 0, -1) if points % rows == 0),
        key=lambda rows: rows * divide_up(points // rows, lanes) + points // rows * divide_up(rows, lanes),
    )


def _roots(powers: Array, order: int) -> Array:
    return np.asarray(np.exp(-2j * np.pi * powers / order))
