"""The passes on graphs whose sizes are chosen at run time: right at every size, and as thorough as at fixed shapes."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

import nnc
from benchmarks.corpus import Case
from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import INT32, Graph, Size, at_sizes, constant, format_graph, least
from nnc.ops import Window
from nnc.ops.complex import real_fft
from nnc.ops.quantizing import Grid
from nnc.passes import lower_to_integers, run_passes
from nnc.passes.preprocess import add_preprocessing
from nnc.passes.quantized import float_layers
from nnc.passes.size_tables import is_table
from tests.support.environment import shared
from tests.support.graphs import assert_legal, conv, graph_of, kinds, noise, random_inputs, tensor

n, m, maybe = (size.extent for size in (Size("n", 1, 6), Size("m", 3, 9, 3), Size("maybe", 0, 3)))


def every_size(graph):
    return [dict(zip(graph.sizes, each, strict=True)) for each in product(*(size.values for size in graph.sizes))]


def optimised(*results):
    before = graph_of(*results)
    assert_legal(after := run_passes(before))
    for sizes in every_size(before):
        arrays = random_inputs(before.at(sizes))
        for got, right in zip(nnc.Interpreter(after).run(arrays), nnc.Interpreter(before).run(arrays), strict=True):
            np.testing.assert_allclose(got, right, 2e-5, 2e-5, err_msg=f"{sizes}\n{format_graph(after)}", strict=True)
    return after


def outline(graph, sizes):
    """The work on real numbers, but for the tables that fixed shapes make constants."""

    def steps(op):
        return len(getattr(op.epilogue if isinstance(op, ops.Fused) else op, "steps", ()))

    return Counter(
        (node.op.kind, steps(node.op), at_sizes(y.shape, sizes))
        for node in graph.nodes
        if (y := node.outputs[0]).dtype.kind == "f" and not is_table(y)
    )


@pytest.mark.parametrize(
    "name",
    [
        "onnx_crnn_width",
        "tflite_fcn_same_padding",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("onnx_bert_batch_and_length", "onnx_unet_height_width", "onnx_yolo_anchors_in_graph")
        ),
    ],
)
def test_a_sized_model_gets_the_layouts_and_fusions_of_its_fixed_twin(name):
    case = Case(shared("cases") / "sizes" / name)
    sized = case.load()
    sizes = {size: size.most for size in sized.sizes}
    twin = nnc.load(case.model, **case.boundary | {"sizes": {size.name: size.most for size in sizes}})
    assert outline(run_passes(sized), sizes) == outline(run_passes(twin), {})


def test_group_norm_and_a_dense_layer_leave_no_transpose():
    x = ops.channels_first(conv(tensor(maybe, n, m, 3), 4, (3, 3), pads=[(1, 1)] * 2))
    normal = ops.reshape(ops.Normalize((2,), 1e-3)(ops.reshape(x, (maybe, 2, 2 * n * m))), x.shape)
    rows = ops.reshape(ops.channels_first(conv(tensor(maybe, 2, 3, 3, name="z"), 4)), (maybe, 24))
    graph = optimised(conv(ops.channels_last(normal), 2), conv(rows, 5))
    assert "Transpose" not in kinds(graph)


def test_a_product_with_no_rows_at_some_sizes_is_still_a_dense_layer():
    graph = optimised(ops.relu(ops.MatMul()(tensor(2, maybe, 3), noise(3, 4))))
    assert kinds(graph) == "Conv+"


def test_a_broadcast_constant_is_never_written_out_for_a_loop():
    x, spread = tensor(m, 1, n), ops.broadcast_to(constant(noise(3)), (n, m, 3))
    filled = ops.reshape(ops.transpose(ops.broadcast_to(constant(np.float32(2)), (n, m)), (1, 0)), x.shape)
    assert kinds(optimised(ops.Add(ops.Mul(x, filled), ops.transpose(spread, (1, 2, 0))))) in ("Formula", "Formula Add")


def test_a_factor_that_follows_from_the_sizes_joins_the_epilogue():
    y = ops.reshape(conv(tensor(1, n, 3), 4), (n, 4))
    assert "Conv+" in kinds(graph := optimised(ops.Div(y, ops.Sqrt(constant(n, np.float32)))))
    assert "Div" not in kinds(graph)


def test_gathers_by_position_are_slices():
    x, last = tensor(n, 4), constant(n - 1)
    picks = [
        ops.Gather(0)(x, last),
        ops.Gather(0)(x, np.array(-1)),
        ops.Gather(0)(noise(9, 4), ops.Add(ops.arange(n), 2)),
    ]
    assert "Gather" not in kinds(optimised(*picks))
    assert "Gather" in kinds(optimised(ops.Gather(0)(x, np.array([-1, 0]))))


def test_only_a_comparison_that_no_size_changes_is_decided():
    x, places = tensor(n), ops.arange(n)
    assert "Iota" not in kinds(optimised(ops.Where(ops.LessEqual(0, places), x, ops.Neg(x))))
    for is_inside in ops.Less(places, 5), ops.Less(places, 2 * n - 2):  # Wrong only at the most, and at the least.
        assert "Iota" in kinds(optimised(ops.Where(is_inside, x, ops.Neg(x))))


def test_taps_are_dropped_only_if_they_meet_padding_at_every_size():
    graph = optimised(conv(tensor(1, Size("short", 1, 2).extent, 2), 3, (7,), pads=[(3, 3)]))
    assert graph.nodes[0].op.window.kernel == (3,)


def test_a_division_of_no_elements_does_not_fail():
    divisor = tensor(1, dtype=INT32, name="d")
    graph = graph_of(ops.Div(ops.broadcast_to(tensor(1, dtype=INT32), (maybe,)), divisor), tensor(maybe, name="z"))
    arrays = [np.ones(1, INT32), np.zeros(1, INT32), np.zeros(0, np.float32)]
    assert nnc.Interpreter(run_passes(graph)).run(arrays)[0].shape == (0,)


def test_always_empty_operands_fold():
    x = tensor(n, 0)
    graph = optimised(ops.Reduce("max", (1,))(x), ops.MatMul()(x, tensor(0, m, name="z")))
    assert kinds(graph) == "Broadcast Broadcast"


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_transposed_conv_in_every_geometry(stride):
    for kernel, dilation, pads in product([1, 2, 5], [1, 2], [(0, 0), (1, 0), (3, 2), (n % 2, 1), (n // 2, 0)]):
        op = ops.ConvTranspose(Window.of([kernel], [stride], [dilation], [pads]), 1, (2,))
        if least(op.extents((n,))[0]) > 0:
            optimised(op(tensor(1, n, 2), noise(3, kernel, 2), noise(3)))


def test_windows_without_a_kernel():
    box = Window.of([2, 3, 1], [2, 1, 1], pads=[(1, 1), (1, 0), (0, 0)])
    flat = Window.of([3, 2], [2, 1]).same_padded((n, m))
    x, wide = tensor(2, n, m, 2, 2), tensor(1, n, m, 2, dtype=np.float64, name="z")
    optimised(
        conv(x, 3, box.kernel, strides=box.strides, pads=box.pads),
        *(op(x) for op in (ops.MaxPool(box), ops.AveragePool(box), ops.AveragePool(box, box.pads))),
        *(op(wide) for op in (ops.MaxPool(flat), ops.AveragePool(flat))),
        conv(wide, 4, flat.kernel, 2, strides=flat.strides, pads=flat.pads),
    )


@pytest.mark.parametrize("length", [12, 131, 135])
def test_fourier_transforms_of_any_number_of_frames(length):
    optimised(real_fft(ops.Mul(tensor(maybe, length), 0.1), length).stacked())


def test_what_cannot_be_legalised_is_refused_by_its_name():
    weights, bias = tensor(n, 2, 1, name="w"), tensor(n, name="b")
    y = ops.ConvTranspose(Window.of([2], [2]))(tensor(1, 3, 1), weights, bias, name="up")
    with pytest.raises(Unsupported, match="layer 'up': the extent n must be known at compile time"):
        run_passes(graph_of(y))


def test_a_count_survives_the_passes_and_comes_first():
    count, x, k = Size("kept", 0, 4, is_count=True), tensor(4, 3), tensor(dtype=INT32, name="k")
    y = ops.relu(conv(ops.slice_axes(x, {0: slice(count.extent)}), 2))
    graph = run_passes(Graph([x, k], {"y": y}, counts={count: ops.Mul(ops.Add(k, 0), 2)}))
    assert kinds(graph) == "Formula Count Slice Conv+"
    assert nnc.Interpreter(graph).run([noise(4, 3), np.array(1, INT32)])[0].shape == (2, 2)


def test_integer_layers_give_the_bits_that_they_give_at_fixed_shapes():
    given, wanted = Grid(np.float32(0.037), np.int8(-9)), Grid(np.float32(0.011), np.int8(5))
    x = given.dequantize(tensor(1, n, m, 4, dtype=np.int8))
    window = Window.of([3, 2], [2, 1]).same_padded((n, m))
    layers = [ops.Reduce("mean", (1, 2)), ops.Reduce("sum", (1,)), ops.AveragePool(window), ops.Softmax(2)]
    real = graph_of(*(wanted.quantize(op(x)) for op in layers))
    sized = lower_to_integers(real)
    assert float_layers(sized) == []
    for sizes in every_size(real):
        twin = lower_to_integers(real.at(sizes))
        arrays = [np.random.default_rng(0).integers(-128, 128, twin.inputs[0].shape, np.int8)]
        for got, right in zip(nnc.Interpreter(sized).run(arrays), nnc.Interpreter(twin).run(arrays), strict=True):
            np.testing.assert_array_equal(got, right, strict=True)


def test_pixels_of_any_size():
    graph = add_preprocessing(graph_of(ops.Neg(tensor(1, 3, n, m))), nnc.Pixels("bgra", mean=(1, 2, 3), scale=2))
    for height, width in (6, 9), (1, 3):
        pixels = np.random.default_rng(0).integers(0, 256, (1, height, width, 4), np.uint8)
        (got,) = nnc.Interpreter(run_passes(graph)).run([pixels])
        np.testing.assert_array_equal(got, np.moveaxis((pixels[..., 2::-1] - [1, 2, 3]) * -2, -1, 1))
