"""Valid layers with a few odd changes. The runtime refuses each, or computes what the interpreter does."""

import random
from functools import cache

import numpy as np
import pytest

import nnc
from scripts.operator_table import runtime_operators
from tests.importers.tflite import test_quantization as quantized
from tests.importers.tflite.cases import FAMILIES
from tests.importers.tflite.writer import Fed, Writer, type_code
from tests.support.nnfw import Refused, Session

LISTED = set(runtime_operators()) - {"HASHTABLE_LOOKUP"}  # A quantized miss is a stored 0 there, as in NNAPI.
NUMBERS = (-(2**31), -3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 7, 2**31 - 1)
DTYPES = (np.float16, np.float64, np.int8, np.uint8, np.int16, np.int32, np.int64, np.uint64, bool)


@cache
def cases():
    """Drawn inside a test, so that their numbers do not depend on what else was imported."""
    return [one for family in FAMILIES for one in family() if one[0] in LISTED]


def converted(x, dtype):
    """A negative number would become an unsigned one whose sums overflow."""
    if x is None or x.dtype != np.float32:
        return x
    return (np.abs(x) if np.dtype(dtype).kind == "u" else x).astype(dtype)


def spoil_array(choose, array):
    if array.dtype.kind == "i" and array.size and choose([True, True, False]):
        array = array.copy()
        array.flat[choose(range(array.size))] = np.array(choose(NUMBERS)).astype(array.dtype)
        return array
    shape = list(array.shape)
    axis = choose(range(len(shape) + 1))
    shape[axis : axis + choose([0, 1, 1, 1, 1])] = choose([[], [0], [1], [1], [2], [4], [9]])
    return np.resize(array, shape)


def spoiled(seed):
    choose = random.Random(seed).choice
    kind, given, options = choose(cases())
    arrays = [
        x.array if isinstance(x, Fed) else x if x is None else np.asarray(x, getattr(x, "dtype", np.int32))
        for x in given
    ]
    options = dict(options)
    numeric = [name for name, x in options.items() if type(x) is int and not name.endswith(("results", "Type"))]
    for _ in range(choose([1, 1, 2, 3])):
        if numeric and choose([True, False]):
            name = choose(numeric)
            is_byte = name in ("padding", "mode", "type", "fusedActivationFunction")
            options[name] = choose(range(5) if is_byte else NUMBERS)
        elif arrays[k := choose(range(len(arrays)))] is not None:
            arrays[k] = spoil_array(choose, arrays[k])
    dtype = choose([np.float32] * 9 + list(DTYPES))
    arrays = [converted(x, dtype) for x in arrays]

    writer = Writer()
    writer.apply(
        kind, *(Fed(x) if isinstance(old, Fed) else x for x, old in zip(arrays, given, strict=True)), **options
    )
    has_scales = dtype in (np.int8, np.uint8, np.int16) and choose([True, True, False])
    for tensor in writer.graph.tensors:
        if tensor.type in (type_code(np.float32), type_code(dtype)):
            tensor.type, tensor.quantization = type_code(dtype), quantized.scaled(0.05, 3) if has_scales else None
    return kind, writer


@pytest.mark.parametrize("first", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in range(100, 4000, 100))])
def test_spoiled_layer_is_refused_or_right(first, nnfw, tmp_path):
    compared = 0
    for seed in range(first, first + 100):
        with np.errstate(all="ignore"):
            kind, writer = spoiled(seed)
        try:
            session = Session(nnfw, writer.save(tmp_path), REFERENCE_KERNELS=seed % 2)
            if any(np.prod(info.shape) > 10**5 for info in session.infos("output")):
                continue
            outputs, expected = session.run(writer.arrays), writer.run(tmp_path)
        except (Refused, nnc.Error):
            continue
        compared += 1
        for got, wanted, index in zip(outputs, expected, writer.graph.outputs, strict=True):
            rtol = 1e-2 if wanted.dtype == np.float16 else 1e-5 if wanted.dtype.kind == "f" else 0
            atol = 1 if writer.graph.tensors[index].quantization else 10 * rtol
            np.testing.assert_allclose(got, wanted, rtol, atol, strict=True, err_msg=f"{kind}, seed {seed}")
    assert compared >= 10
