"""Attention and its companions, against ONNX Runtime. ONNX's own cases are in test_node_suite.py."""

import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from nnc.errors import Error, Unsupported
from nnc.passes.attention import spelling
from nnc.passes.rewrite import apply_rules, rules_of
from nnc.verification.frameworks import open_framework
from tests.support.graphs import kinds
from tests.support.onnx_models import Fixed, load, run_onnx_runtime, single_node

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


def microsoft(operator, *operands, **attributes):
    return single_node(operator, *operands, domain="com.microsoft", **attributes)


def grouped(added, past, lengths, *further, total=None, is_packed=False, **attributes):
    """Four heads of 16 on two."""
    batch = len(lengths)
    new = [floats(batch, added, 128), None, None] if is_packed else [floats(batch, added, n) for n in (64, 32, 32)]
    old = [None if past is None else floats(batch, 2, past, 16) for _ in "kv"]
    counts = ints(lengths) - 1, Fixed(total or max(lengths), np.int32)
    return microsoft(
        "GroupQueryAttention", *new, *old, *counts, *further, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


def multi_head(*further, keys=5, **attributes):
    new = floats(2, 5, 12), floats(2, keys, 12), floats(2, keys, 12)
    return microsoft("MultiHeadAttention", *new, *further, num_heads=3, **attributes)


def projected(*further, width=36, **attributes):
    weights = Fixed(floats(8, width) / 3), Fixed(floats(width))
    return microsoft("Attention", floats(2, 5, 8), *weights, *further, num_heads=3, **attributes)


def embedded(segments, *further, **attributes):
    tables = floats(9, 8), floats(7, 8), None if segments is None else floats(2, 8), floats(8), floats(8)
    words = ints([[1, 8, 0, 3], [2, 2, 5, 7]])
    return microsoft("EmbedLayerNormalization", words, segments, *tables, *further, outputs=3, **attributes)


def stored(*shape):
    return RANDOM.integers(0, 128, shape, np.uint8)


def quantized(columns, mask, *past, **attributes):
    scales = Fixed(0.02, np.float32), Fixed(RANDOM.uniform(0.005, 0.01, columns), np.float32)
    zeros = Fixed(70, np.uint8), Fixed(stored(*columns), np.uint8)
    weights = Fixed(stored(8, 36), np.uint8), Fixed(floats(36))
    return microsoft("QAttention", stored(2, 5, 8), *weights, *scales, mask, *zeros, *past, num_heads=3, **attributes)


def quantized_embedded():
    words, segments, mask = ints([[1, 8, 0, 3]]), ints([[0, 0, 1, 1]]), ints([[1, 1, 1, 0]])
    tables = (Fixed(stored(*shape), np.uint8) for shape in [(9, 8), (7, 8), (2, 8), (8,), (8,)])
    grids = *(Fixed(k / 100, np.float32) for k in range(1, 6)), *(Fixed(k, np.uint8) for k in range(60, 65))
    return microsoft("QEmbedLayerNormalization", words, segments, *tables, mask, *grids, outputs=2, epsilon=0.1)


ANGLES = floats(20, 8), floats(20, 8)
PADDING = ints([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
CASES = {
    "a prompt": grouped(5, None, [5, 5]),
    "an empty past": grouped(5, 0, [5], *ANGLES, do_rotary=1, is_packed=True),
    "a chunk": grouped(3, 4, [7], *ANGLES, do_rotary=1, rotary_interleaved=1, scale=0.4),
    "ragged tokens": grouped(1, 6, [7, 3], *ANGLES, do_rotary=1),
    "a padded prompt": grouped(5, 0, [5, 3]),
    "a buffer of fixed size": grouped(2, 9, [6]),
    "a window": grouped(4, 5, [9], local_window_size=3, softcap=1.5),
    "no causality": grouped(4, 5, [9], causal=0),
    "positions and a bias": grouped(2, 3, [5], *ANGLES, np.array([[7, 11]]), floats(1, 4, 2, 5), do_rotary=1),
    "positions of a prompt": grouped(3, 0, [3], *ANGLES, np.array([[2, 3, 4]]), do_rotary=1),
    "sinks": grouped(3, 2, [5], None, None, None, None, floats(4)),
    "a smooth softmax": grouped(3, 2, [5], smooth_softmax=1),
    "cross-attention": multi_head(floats(36), ints([7, 2]), keys=7),
    "padding and a bias": multi_head(None, PADDING, floats(1, 3, 5, 5), scale=0.7, mask_filter_value=-3.0),
    "causality and padding": multi_head(None, PADDING, unidirectional=1, mask_filter_value=-30.0),
    "a past": multi_head(floats(36), None, None, floats(2, 3, 2, 4), floats(2, 3, 2, 4), unidirectional=1, outputs=3),
    "keys by head": microsoft(
        "MultiHeadAttention", floats(2, 1, 12), floats(2, 3, 6, 4), floats(2, 3, 6, 4), floats(36), num_heads=3
    ),
    "ends and starts": projected(ints([4, 5, 1, 0])),
    "a mask for each query": projected(RANDOM.integers(0, 2, (2, 5, 5), np.int32), mask_filter_value=-9.0),
    "narrower values": projected(None, None, floats(2, 1, 5, 5), width=30, qkv_hidden_sizes=[12, 12, 6]),
    "a stacked past": projected(None, floats(2, 2, 3, 4, 4), unidirectional=1, outputs=2),
    "a quantized projection": quantized((36,), ints([4, 2])),
    "a quantized projection with a past": quantized((), None, floats(2, 2, 3, 4, 4), unidirectional=1, outputs=2),
    "quantized embeddings": quantized_embedded(),
    "a first position": microsoft("RotaryEmbedding", floats(2, 3, 32), np.array([4]), *ANGLES),
    "a part that rotates": microsoft(
        "RotaryEmbedding",
        floats(1, 2, 3, 24),
        np.array([[4, 0, 19]]),
        *ANGLES,
        num_heads=2,
        rotary_embedding_dim=16,
        interleaved=1,
    ),
    "segments": embedded(ints([[0, 0, 1, 1]] * 2), ints([[1, 1, 0, 0], [1, 0, 1, 1]])),
    "own positions": embedded(None, None, ints([[6, 2, 2, 0]]), epsilon=0.1),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_onnx_runtime_whole_and_spelled_out(name, tmp_path):
    model, feed = CASES[name]
    graph, expected = load(model, tmp_path), run_onnx_runtime(model, feed)
    spelled_out = apply_rules(graph, rules_of(spelling))
    assert not {"Append", "Attention", "Rotary"} & set(kinds(spelled_out).split())
    for form in graph, spelled_out:
        for got, want in zip(nnc.Interpreter(form).run(feed), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize(("added", "lengths"), [(2, [2]), (9, [9]), (4, [7]), (7, [19]), (1, [2, 5, 6, 8, 9, 12])])
def test_a_cache_that_holds_a_window(capacity, added, lengths, tmp_path):
    model, feed = grouped(added, capacity, lengths, *ANGLES, do_rotary=1, sliding_window_cache=1, local_window_size=3)
    (got, *presents), (want, *wanted) = nnc.Interpreter(load(model, tmp_path)).run(feed), run_onnx_runtime(model, feed)
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
    for present, expected in zip(presents, wanted, strict=True):
        assert present.shape == expected.shape
        for k, length in enumerate(lengths):
            while length > capacity:  # The rows after those that are left hold anything.
                length -= capacity - 2
            np.testing.assert_allclose(present[k, :, :length], expected[k, :, :length], rtol=1e-5, atol=1e-5)


def test_verification_does_not_judge_the_unused_rows_of_a_window(tmp_path):
    model, _ = grouped(1, 5, [2], sliding_window_cache=1, local_window_size=3)
    assert open_framework(load(model, tmp_path)).tensors == {model.graph.output[0].name}


def test_a_length_beyond_the_cache_fails_the_run(tmp_path):
    model, feed = grouped(1, 3, [6], total=4)
    with pytest.raises(Error, match="a sequence's length does not fit its cache"):
        nnc.Interpreter(load(model, tmp_path)).run(feed)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (grouped(1, 3, [5], sliding_window_cache=1, local_window_size=4), "shorter than its window"),
        (
            microsoft(
                "GroupQueryAttention",
                *(
                    floats(1, 1, 96),
                    None,
                    None,
                    floats(1, 1, 2, 16),
                    floats(1, 1, 2, 16),
                    ints([2]),
                    Fixed(3, np.int32),
                ),
                num_heads=1,
                kv_num_heads=1,
            ),
            "kv_cache_dim=32",
        ),
        (multi_head(outputs=4), "gives its scores"),
        (projected(past_present_share_buffer=1), "a buffer of fixed size"),
    ],
)
def test_refusals(case, reason, tmp_path):
    with pytest.raises(Unsupported, match=reason):
        load(case[0], tmp_path)


def test_a_package_and_the_gpu_get_it_in_parts(tmp_path):
    model, feed = CASES["ragged tokens"]
    graph = load(model, tmp_path)
    packaged = nnc.load(nnc.write_package(graph, tmp_path / "model.nnpackage"))
    for got, want in zip(nnc.Interpreter(packaged).run(feed), run_onnx_runtime(model, feed), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
    calls = Pipeline.of(backend="opencl").lower(graph).calls
    assert any(call.device == "opencl" and call.kernel.method == "softmax" for call in calls)
