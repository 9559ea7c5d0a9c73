import numpy as np
import pytest

from nnc import ops
from nnc.ops import channels_first, channels_last
from nnc.passes import run_passes
from nnc.passes.layout import assign_layouts
from tests.support.graphs import checked, conv, graph_of, kinds, noise, tensor


def nchw_conv(x, channels, *args, **options):
    return channels_first(conv(channels_last(x), channels, *args, **options))


def transposes(*results):
    return kinds(checked(assign_layouts, *results)).count("Transpose")


def dense(x, features):
    return conv(ops.reshape(x, (x.shape[0], -1)), features)


def shuffle_channels(x):
    batch, _, *extents = x.shape
    return ops.reshape(ops.transpose(ops.reshape(x, (batch, 2, -1, *extents)), (0, 2, 1, 3, 4)), x.shape)


def shuffle_pixels(x):
    batch, _, height, width = x.shape
    blocks = ops.transpose(ops.reshape(x, (batch, -1, 2, 2, height, width)), (0, 1, 4, 2, 5, 3))
    return ops.reshape(blocks, (batch, -1, 2 * height, 2 * width))


def squeeze_and_excite(x, gate):
    return ops.Mul(x, ops.Sigmoid(gate(ops.Reduce("mean", (2, 3))(x))))


DOUBLE = ops.Taps.linear(np.arange(8) / 2)

BETWEEN_CONVS = {
    "pointwise": (lambda x: ops.swish(ops.Add(x, noise(8, 1, 1))), 0),
    "concat": (lambda x: ops.concat([x, ops.relu(x), nchw_conv(x, 3)], 1), 0),
    "pad": (lambda x: ops.pad(x, [(0, 0), (1, 2), (0, 1), (3, 0)], fill=2), 0),
    "slice": (lambda x: ops.slice_axes(x, {1: slice(1, 6), 3: slice(None, None, -2)}), 0),
    "gather": (lambda x: ops.Gather(1)(x, np.array([3, 0, 1])), 0),
    "gather by a matrix": (lambda x: ops.reshape(ops.Gather(2)(x, np.array([[3, 0], [1, 1]])), x.shape), 0),
    "reduce": (lambda x: ops.Sub(x, ops.Reduce("max", (1, 3))(x)), 0),
    "arg max": (lambda x: ops.Cast("f4")(ops.ArgReduce(2, "max")(x)), 0),
    "softmax": (ops.Softmax(1), 0),
    "instance norm": (ops.Normalize((2, 3), 1e-3), 0),
    "group norm": (lambda x: ops.reshape(ops.Normalize((2,), 1e-3)(ops.reshape(x, (x.shape[0], 2, -1))), x.shape), 0),
    "resize": (lambda x: ops.resize(x, {1: DOUBLE, 2: DOUBLE}), 0),
    "broadcast": (lambda x: ops.broadcast_to(ops.Reduce("mean", (2,))(x), x.shape), 0),
    "runtime vector": (lambda x: ops.Mul(x, tensor(8, 1, 1, name="scale")), 0),
    "runtime plane": (lambda x: ops.Mul(x, tensor(8, 4, 1, name="scale")), 1),
    "gate of convs": (lambda x: squeeze_and_excite(x, lambda s: nchw_conv(ops.relu(nchw_conv(s, 2)), 8)), 0),
    "gate of dense layers": (lambda x: squeeze_and_excite(x, lambda s: ops.reshape(dense(s, 8), s.shape)), 0),
    "one channel": (lambda x: ops.Mul(x, ops.Sigmoid(nchw_conv(x, 1))), 0),
    "channel shuffle": (shuffle_channels, 1),
    "pixel shuffle": (shuffle_pixels, 1),
}


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(("build", "expected"), BETWEEN_CONVS.values(), ids=BETWEEN_CONVS)
def test_transposes_cancel_across(build, expected, batch):
    middle = build(channels_first(conv(tensor(batch, 4, 5, 3), 8)))
    assert transposes(conv(channels_last(middle), 2, [1, 2])) == expected


@pytest.mark.parametrize("channels", [1, 3])
def test_channels_first_net_ends_as_its_twin(channels):
    def net(x, axis, layer):
        spatial = tuple(k for k in (1, 2, 3) if k != axis)
        x = layer(ops.Mul(ops.Sub(x, 0.5), 2), 4, [3, 3])
        x = ops.relu(ops.Add(x, layer(ops.relu(x), 4, [3, 3], pads=[(1, 1)] * 2)))
        x = ops.Mul(x, ops.Sigmoid(layer(ops.relu(layer(ops.Reduce("mean", spatial)(x), 2)), 4)))
        return ops.Tanh(ops.resize(layer(ops.concat([x, layer(x, 2)], axis), channels), dict.fromkeys(spatial, DOUBLE)))

    twin = kinds(run_passes(graph_of(net(tensor(1, 6, 6, channels), 3, conv))))
    edge = "Reshape" if channels == 1 else "Transpose"
    assert kinds(checked(run_passes, net(tensor(1, channels, 6, 6), 1, nchw_conv))) == f"{edge} {twin} {edge}"


@pytest.mark.parametrize("batch", [1, 2])
def test_dense_layer_absorbs_the_transpose_before_it(batch):
    x = ops.relu(channels_first(conv(tensor(batch, 4, 5, 3), 8)))
    assert kinds(checked(assign_layouts, dense(x, 6))) == "Conv Max Reshape Conv"


def test_pointwise_conv_absorbs_a_channel_shuffle():
    assert transposes(conv(channels_last(shuffle_channels(channels_first(tensor(1, 4, 5, 8)))), 2)) == 0


def test_dense_layer_cannot_absorb_a_transpose_of_its_rows():
    assert transposes(dense(ops.transpose(tensor(2, 3, 4), (1, 0, 2)), 6)) == 1


def test_transposes_do_not_multiply():
    x = channels_first(conv(tensor(1, 4, 5, 3), 8))
    assert transposes(ops.Tanh(x), ops.Sigmoid(x), ops.Exp(x)) == 1


def test_part_of_a_region_changes_order_when_the_whole_should_not():
    x = ops.relu(channels_first(conv(tensor(1, 4, 5, 3), 8)))
    assert transposes(conv(channels_last(x), 2), *ops.split(x, 1, [2, 2, 2, 2])) == 1
