"""Caffe2 nets against values worked out by hand, and whole topologies compiled against the interpreter."""

import numpy as np
import pytest
from google.protobuf import text_format

import nnc
from benchmarks.caffe_files import write_init_net
from nnc.importers.caffe2.model import net_type, read_net
from tests.support.caffe_models import seeded
from tests.support.damage import load_damaged
from tests.support.environment import shared

X = np.float32([1, -2, 3, 4, 5, -6]).reshape(1, 2, 1, 3)


def op(kind, inputs="x", outputs="y", **arguments):
    fields = {int: "i", float: "f", str: "s", list: "ints"}
    text = "".join(f' arg {{ name: "{k}" {fields[type(v)]}: {v!r} }}' for k, v in arguments.items())
    return f'op {{ input: {inputs.split()} output: {outputs.split()} type: "{kind}"{text} }}\n'


def binary(text):
    return text_format.Parse(text, net_type()()).SerializeToString()


@pytest.fixture
def run(tmp_path):
    def run(content, weights=None, **options):
        (tmp_path / "net").write_bytes(content if isinstance(content, bytes) else content.encode("utf-8-sig"))
        init = weights and write_init_net(tmp_path / "init", weights)
        graph = nnc.load(tmp_path / "net", weights=init, **({"input_shapes": {"x": X.shape}} | options))
        return np.concatenate([array.ravel() for array in nnc.Interpreter(graph).run([X])])

    return run


ROW = {"kernel_h": 1, "kernel_w": 2}
STEPS = ROW | {"stride_h": 1, "stride_w": 2}
SPREAD = {"w": np.ones((2, 1, 1, 2))}
SUMS = {"w": np.ones((1, 2, 1, 2))}
STANDARD = ((X - X.mean()) / X.std()).reshape(2, 3)
STATISTICS = {"s": [2, 1], "b": [0, 10], "m": [1, 5], "v": [3, 0]}


@pytest.mark.parametrize(
    ("text", "weights", "expected"),
    [
        (op("Conv", "x w b", **ROW, pads=[0, 1, 0, 0], exhaustive_search=1), SUMS | {"b": [10]}, [15, 18, 10]),
        (op("Conv", "x w", **ROW, legacy_pad=2), SUMS, [8, 0, -3]),
        (op("Conv", "x w", kernels=[2, 1], order="NHWC"), {"w": np.arange(6).reshape(1, 2, 1, 3)}, [6]),
        (op("ConvTranspose", "x w", **STEPS, adjs=[0, 1]), SPREAD, [5, 5, 3, 3, -3, -3, 0]),
        (op("ConvTranspose", "x w", **ROW, dilation=2, legacy_pad=2, adj_w=1), SPREAD, [5, 8, 0, -3]),
        (op("Conv", "x w", **ROW, pad_t=1, pad_l=1, stride_w=2, dilation_w=2), SUMS, [8, 0]),
        (op("Conv", "x w", **ROW, pad=0, pad_t=1, pad_l=1, pad_b=1, pad_r=1), SUMS, [8, 0]),
        (op("Conv2D", "x w", kernels=[1, 2], kernel=3, strides=[1, 1], stride=2, float16_compute=1), SUMS, [8, 0]),
        (op("MaxPool", kernel=1, stride=3, legacy_pad=2), None, [-2, 5]),
        (op("MaxPool", global_pooling=1, legacy_pad=2), None, [3, 5]),
        (op("PadImage", pads=[0, -2, 0, 1], kernel=3, mode="reflect"), None, [3, -2, -6, 5]),
        (op("InstanceNorm", "x s b", is_test=1), {"s": [0, 0], "b": [1, 2]}, [1, 1, 1, 2, 2, 2]),
        (op("MaxPool", **STEPS), None, [1, 5]),
        (op("MaxPool", **STEPS, legacy_pad=3), None, [1, 3, 5, -6]),
        (op("AveragePool", **STEPS, pads=[0, 0, 0, 1]), None, [-0.5, 3, 4.5, -6]),
        (
            op("AveragePool", **STEPS, pad_t=0, pad_l=0, pad_b=0, pad_r=1, count_include_pad=1),
            None,
            [-0.5, 1.5, 4.5, -3],
        ),
        (op("AveragePool", global_pooling=1, kernel=0), None, [2 / 3, 1]),
        (op("PadImage", pads=[0, 1, 0, 0], mode="reflect"), None, [-2, 1, -2, 3, 5, 4, 5, -6]),
        (op("SpatialBN", "x s b m v", is_test=1, epsilon=1.0), STATISTICS, [0, -3, 2, 9, 10, -1]),
        (op("Mul", "x s", broadcast=1, axis=1), STATISTICS, [2, -4, 6, 4, 5, -6]),
        (op("FC", "x w b", axis=3), {"w": [[1, 10, 100]], "b": [1]}, [282, -545]),
        (op("LRN", "x", "y scale", size=3, alpha=3.0, beta=1.0), None, X.ravel() / ([18, 30, 46] * 2)),
        (op("Softmax", axis=2), None, (np.exp(X) / np.exp(X).sum(3, keepdims=True)).ravel()),
        (op("Concat", "x x", "y dims", axis=3), None, [1, -2, 3] * 2 + [4, 5, -6] * 2),
        (op("Split", "x", "y z", axis=3, split=[2, 1]), None, [1, -2, 4, 5, 3, -6]),
        (op("Slice", starts=[0, 1, 0, 0], ends=[-1, -1, -1, -2]), None, [4, 5]),
        (op("ResizeNearest", width_scale=1.5), None, [1, 1, -2, 3, 4, 4, 5, -6]),
        (op("UpsampleBilinear", width_scale=1.7), None, [1, -0.5, -2, 0.5, 3, 4, 4.5, 5, -0.5, -6]),
        (
            op("GroupNorm", "x s b", "y mu sigma", group=1, epsilon=0.0),
            STATISTICS,
            (STANDARD * [[2], [1]] + [[0], [10]]).ravel(),
        ),
        (op("GroupNorm", "x s s", group=3, epsilon=0.0, order="NHWC"), {"s": [1, 2, 3]}, [0, 0, 6, 2, 4, 0]),
        (
            op("LayerNorm", "x s s", "y mu sigma", epsilon=0.0, elementwise_affine=1),
            {"s": [2] * 6},
            STANDARD.ravel() * 2 + 2,
        ),
        (op("Normalize", axis=1), None, X.ravel() / np.sqrt([17, 29, 45] * 2)),
        (op("Relu") + op("Mean", "x y", "y"), None, [1, -1, 3, 4, 5, -3]),
        (op("HardSigmoid"), None, [0.7, 0.1, 1, 1, 1, 0]),
        (op("Softsign"), None, X.ravel() / [2, 3, 4, 5, 6, 7]),
        (op("ArgMax"), None, [2, 1]),
        (op("ReduceBackMean", num_reduce_dim=2), None, [2 / 3, 1]),
        (op("ReduceFrontMax", num_reduce_dim=2), None, [4, 5, 3]),
        (op("Tile", tiles=2, axis=3), None, [1, -2, 3] * 2 + [4, 5, -6] * 2),
        (op("FlattenToVec") + op("Cast", "i", "i", to=2) + op("Gather", "y i", "y"), {"i": [4, 1]}, [5, -2]),
        (op("ArgMin", "x", "i", axis=1, keepdims=0) + op("BatchGather", "x i"), None, [1, -2, 3] * 2 + [4, 5, -6]),
        (op("Reshape", "x", "y old_shape", shape=[0, -1]), None, X.ravel()),
        (op("Relu", order="NCHW") + op("Dropout", "y", "y mask", is_test=1), None, [1, 0, 3, 4, 5, 0]),
    ],
)
def test_operator(text, weights, expected, run):
    np.testing.assert_allclose(run(text, weights), expected, rtol=1e-6)
    np.testing.assert_allclose(run(binary(text), weights), expected, rtol=1e-6)


def test_an_input_that_the_init_net_fills_is_still_an_input(run):
    assert run(op("Conv", "x w"), SUMS | {"x": [0]}).tolist() == [8, 0]


def exported(folder, text, weights, inputs, outputs, **options):
    """As by Caffe2's mobile exporter."""
    init = write_init_net(folder / "init", weights | {name: [[0]] for name in inputs})
    (folder / "net").write_text(f"{text} external_input: {[*inputs, *weights]} external_output: {outputs}")
    return nnc.load(folder / "net", weights=init, **options)


def test_every_dummy_of_the_exporter_is_an_input_of_unknown_shape(tmp_path):
    text = op("Gather", "table ids", "rows") + op("Add", "rows zero", "rows") + op("Add", "rows x")
    net = tmp_path, text, {"table": [[1, 2], [3, 4]], "zero": [[0]]}, ["ids", "x"], ["y"]
    graph = exported(*net, input_shapes={"ids": [1], "x": [1, 2]})
    assert nnc.Interpreter(graph).run([np.int32([1]), np.float32([[10, 20]])])[0].tolist() == [[13, 24]]
    with pytest.raises(nnc.Error, match="--input-shape x="):
        exported(*net, input_shapes={"ids": [1]})


@pytest.mark.parametrize("in_place", [False, True])
def test_byproducts_that_the_exporter_lists_are_no_outputs(in_place, tmp_path):
    text = op("Concat", "x x", "c dims") + op("Reshape", "c", "y old", shape=[-1]) + op("Relu", "y") * in_place
    graph = exported(tmp_path, text, {}, ["x"], ["dims", "old"] + ["y"] * (not in_place), input_shapes={"x": X.shape})
    assert [(port.name, port.shape) for port in graph.outputs] == [("y", (12,))]


def test_a_name_means_the_first_value_going_in_and_the_last_going_out(run):
    text = op("UniformFill", "x", "y") + op("Scale", "y", "y", scale=2.0) + op("Relu", "y", "y")
    assert run(text, inputs=["y"], outputs=["y"], input_shapes={"y": X.shape}).tolist() == [2, 0, 6, 8, 10, 0]


@pytest.mark.parametrize(
    ("text", "weights", "message"),
    [
        (op("Conv", "x w"), None, "name the init net with --weights"),
        (op("Conv", "x w b"), SUMS, "does not fill the blob 'b'"),
        (op("Conv", "x w", hole=2), SUMS, "unsupported attribute 'hole'"),
        (op("Conv", "x w", strides=[1, 1], stride_h=1, stride_w=1), SUMS, "needs 2"),
        (op("ConvTranspose", "x w", adj=1), SPREAD, "less than its stride"),
        (op("MaxPool", kernels=[2, 1], strides=[1, 4], pads=[1, 0, 1, 0], legacy_pad=3), None, "outside the image"),
        (op("PadImage", pad=1, mode="reflect"), None, "cannot reflect"),
        (op("Dropout"), None, "training mode"),
        (op("Int8Relu"), None, "quantized"),
        (op("GivenTensorFill", ""), None, "is a Caffe2 init net"),
        (op("Relu") + "op { inptu: 'y' }", None, "inptu"),
    ],
)
def test_refusals(text, weights, message, run):
    with pytest.raises(nnc.Error, match=message):
        run(text, weights)


def test_damage_never_escapes_as_a_raw_exception(tmp_path):
    text, init = op("Conv", "x w", **ROW) + op("Relu", "y", "y"), write_init_net(tmp_path / "init", SUMS)
    options = {"weights": init, "input_shapes": {"x": X.shape}}
    for content in text.encode(), binary(text):
        load_damaged(content, tmp_path / "net", 100, **options)
    (tmp_path / "net").write_text(text)
    load_damaged(init.read_bytes(), init, 100, model=tmp_path / "net", **options)


def seeded_weights(net):
    """The files do not say how many channels a layer has, so each gets a few."""
    rng, channels, arrays = np.random.default_rng(0), {"data": 3}, {}
    for operator in net.op:
        (x, *others), outputs = operator.input, channels[operator.input[0]]
        if operator.type in ("Conv", "FC"):
            kernel, outputs = [a.i for a in operator.arg if a.name == "kernel"] * 2, 24
            arrays |= zip(
                others, [seeded(rng, (outputs, channels[x], *kernel)), seeded(rng, [outputs], True)], strict=False
            )
        elif operator.type == "Concat":
            outputs = sum(channels[blob] for blob in operator.input)
        else:
            is_bias = [False, True, True, False] if operator.type == "SpatialBN" else [operator.type == "Add"]
            arrays |= {blob: seeded(rng, [outputs], bias) for blob, bias in zip(others, is_bias, strict=False)}
        channels[operator.output[0]] = outputs
    return arrays


@pytest.mark.slow
@pytest.mark.parametrize("name", ["squeezenet_predict_net.pb", "inception_v2_predict_net.pbtxt"])
def test_topology(name, tmp_path):
    path, x = shared(f"topologies/{name}"), np.random.default_rng(1).standard_normal((1, 3, 224, 224), np.float32)
    init = write_init_net(tmp_path / "init", seeded_weights(read_net(path)))
    graph = nnc.load(path, weights=init, input_shapes={"data": x.shape})
    (expected,) = nnc.Interpreter(graph).run([x])
    assert expected.max() < 0.9 and expected.max() > 1.2 * expected.min(), "the seeded net says too little"
    with nnc.compile(graph, tmp_path / "out").session() as session:
        np.testing.assert_allclose(session.run([x])[0], expected, rtol=1e-3)
