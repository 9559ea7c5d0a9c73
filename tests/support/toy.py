"""A hand-made sequence with one of everything, for testing what comes after the sequencer."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

from nnc.backends.cpp import Instance, Method, struct
from nnc.backends.kernel import Kernel
from nnc.build.artifact import build_artifact
from nnc.ir import Quantization, TensorType
from nnc.resources import CPP_RUNTIME
from nnc.run import Artifact
from nnc.sequence import CallFunction, Sequence, Storage, Tensor
from nnc.sequence.model import Arena
from nnc.targets import find_target
from nnc.weights import WeightStore

ROWS, WIDTH = 37, 16
HOSTILE = 'a*/b/*c "??/" %s%n ${x};é\u202e\0\r\n#error\\'
FAILURE = f"the index of {HOSTILE[:20]} is negative"
_HEADER = "kernels/toy_kernels.h"


def toy_weights(seed=0):
    return np.random.default_rng(seed).integers(1, 99, WIDTH).astype(np.float32)


def toy_sequence(seed=0):
    """(x, index) -> ((x * w + 1) * w + 1, the last row of x followed by w, index); the index must not be negative."""
    matrix, row_bytes = TensorType((ROWS, WIDTH), np.float32), 4 * WIDTH
    row, index_type = matrix.with_shape([WIDTH]), TensorType((), np.int8, Quantization((0.5,), (-3,)))
    x, index = Tensor("x", matrix, Storage.INPUT), Tensor(HOSTILE, index_type, Storage.INPUT)
    y, rows = Tensor("y", matrix, Storage.PERSISTENT), Tensor("rows", row.with_shape([2, WIDTH]), Storage.PERSISTENT)
    echo = Tensor("echo", index_type, Storage.PERSISTENT)
    middle, scratch = Tensor("middle", matrix, Storage.TEMPORARY), Tensor("scratch", row, Storage.TEMPORARY)
    w = Tensor("w", row, Storage.CONSTANT)

    def view(base, offset):
        return Tensor("view", row, base.storage, base=base, offset=offset)

    def scale(source, result):
        geometry = struct(
            "Toy",
            Method("float finish(float v)", ("return v + offset;",)),
            extents=(ROWS, WIDTH),
            offset=1.0,
            unused=True,
        )
        kernel = Kernel(Instance("ToyScale", _HEADER, (geometry,)), "by rows", scratch_bytes=row_bytes, chunks=2)
        return CallFunction(kernel, (source,), (result,), 0, scratch, ("scale", HOSTILE), 2 * matrix.size)

    def copy(source, result):
        kernel = Kernel(Instance("ToyCopy", _HEADER, (source.type.nbytes,)), "copy")
        return CallFunction(kernel, (source,), (result,), None, None, (), 0)

    check = Kernel(Instance("ToyNotNegative", _HEADER, ("int8_t",)), "check", failure=FAILURE)
    calls = (
        CallFunction(check, (index,), (), None, None, ("check",), 0),
        scale(x, middle),
        scale(middle, y),
        copy(view(x, (ROWS - 1) * row_bytes), view(rows, 0)),
        copy(w, view(rows, row_bytes)),
        copy(index, echo),
    )
    size = row_bytes + matrix.nbytes
    arena = Arena({scratch: 0, middle: row_bytes}, size, row_bytes, size)
    weights = WeightStore()
    constants = {w: weights.add(toy_weights(seed))}
    return Sequence(
        (x, index), (y, rows, echo), (x, index, y, rows, echo, middle, scratch, w), calls, arena, weights, constants
    )


def toy_inputs(index=5):
    return [np.arange(ROWS * WIDTH, dtype=np.float32).reshape(ROWS, WIDTH), np.array(index, np.int8)]


def assert_toy_outputs(outputs, seed=0):
    (x, index), w = toy_inputs(), toy_weights(seed)
    for actual, expected in zip(outputs, [(x * w + 1) * w + 1, np.stack([x[-1], w]), index], strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@contextmanager
def toy_runtime():
    """The runtime, with the toy kernels added."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(CPP_RUNTIME, folder, dirs_exist_ok=True)
        shutil.copy(Path(__file__).with_name("toy_kernels.h"), Path(folder, _HEADER))
        with mock.patch("nnc.emit.project.CPP_RUNTIME", Path(folder)):
            yield


def build_toy(folder, seed=0, *, name="toy", target="host", emit="shared", weights_mode="embedded", **options):
    with toy_runtime():
        build_artifact(
            toy_sequence(seed),
            folder,
            name=name,
            target=find_target(target),
            emit=emit,
            weights_mode=weights_mode,
            **options,
        )
    return Artifact.open(folder)
