"""Each operator against TensorFlow's own kernel."""

import numpy as np
import pytest

import nnc

pytestmark = pytest.mark.slow


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def raw(op, *constants, **attributes):
    """The operator on x and then `constants`."""
    return lambda tf, x: getattr(tf.raw_ops, op).__wrapped__(x, *constants, **attributes)


def backwards(sizes, filters, stride, padding):
    return lambda tf, x: tf.nn.conv2d_transpose(x, noise(*filters), sizes, stride, padding)


def joined(build):
    """Several results as one."""
    return lambda tf, x: tf.concat([tf.cast(tf.reshape(y, [-1]), tf.float32) for y in build(tf, x)], 0)


def suppression(op, *limits, **attributes):
    return lambda tf, x: raw(op, noise(108), *limits, **attributes)(tf, tf.reshape(x, [108, 4]))


UNARY = """Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf IsNan Log Log1p
    LogSoftmax Neg OnesLike Reciprocal Relu Relu6 Rint Round Rsqrt Selu Shape Sigmoid Sign Sin Sinh Size Snapshot
    Softmax Softplus Softsign Sqrt Square StopGradient Tan Tanh ZerosLike LeakyRelu MatrixDiag MatrixDiagPart Rank"""
BINARY = """Add AddV2 Atan2 Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mod
    Mul MulNoNan NotEqual Pow RealDiv SquaredDifference Sub TruncateDiv TruncateMod BiasAdd Xdivy Xlog1py Xlogy"""
STEP = [1, 2, 3, 1]
MARGINS = [[0, 0], [2, 1], [0, 3], [0, 0]]
WARPS = [[1.13, 0.31, -4.27, -0.43, 0.91, 0.77, 0.011, -0.02], [-2.37, 0.1, 3.123, 0.53, 2.71, -15.317, 0, 0]]
# Each takes TensorFlow and x [2, 6, 9, 4].
CASES = {
    **{op: raw(op) for op in UNARY.split()},
    **{op: raw(op, np.float32([0.7, -1.5, 2, 0.3 if "Mod" in op else 0])) for op in BINARY.split()},
    **{op: raw(op, [1, -1]) for op in ("Max", "Mean", "Min", "Prod", "Sum", "EuclideanNorm")},
    **{op: raw(op, -2) for op in ("ArgMax", "ArgMin", "Cumprod", "Cumsum", "ExpandDims")},
    **{
        f"{op} {mode}": raw(op, [11, 5], **({mode: True} if mode else {}))
        for op in ("ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor")
        for mode in ("", "align_corners", "half_pixel_centers")
    },
    **{
        f"{op} {pad}": raw(op, [1, 3, 4, 1], STEP, pad)
        for op in ("AvgPool", "MaxPool", "MaxPoolV2")
        for pad in ("SAME", "VALID")
    },
    **{f"area {corners}": raw("ResizeArea", [11, 4], corners) for corners in (False, True)},
    **{
        f"{kernel} {antialias}": raw("ScaleAndTranslate", [11, 4], [1.7, 0.41], [1.3, -0.2], kernel, antialias)
        for kernel in ("gaussian", "keyscubic", "lanczos1", "lanczos3", "lanczos5", "mitchellcubic", "triangle")
        for antialias in (False, True)
    },
    "antialias": lambda tf, x: tf.image.resize(x, [3, 4], antialias=True),
    **{
        f"crop {method} {size}": lambda tf, x, method=method, size=size: tf.image.crop_and_resize(
            x, tf.sigmoid(x[0, 0, :3] * 2) * 1.4 - 0.2, [1, 0, 1], size, method, 7.0
        )
        for method in ("bilinear", "nearest")
        for size in ([5, 4], [1, 3])
    },
    **{
        f"patches {strides} {pad}": raw("ExtractImagePatches", [1, 4, 2, 1], strides, rates, pad)
        for strides, rates in (([1, 4, 2, 1], [1] * 4), (STEP, [1, 1, 2, 1]))
        for pad in ("SAME", "VALID")
    },
    "maxout": raw("MaxPool", [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
    "roll": raw("Roll", [-2, 11, 4, 1], [1, 2, -1, 1]),
    "eye": lambda tf, x: x + tf.eye(9, 4),
    "diagonals": joined(
        lambda tf, x: [
            tf.linalg.diag(x),
            tf.linalg.diag(x, k=-2, padding_value=3),
            tf.linalg.diag(x, k=1, num_rows=4, num_cols=7),
            tf.linalg.diag(x, k=-1, num_cols=6),
            tf.linalg.diag_part(x, k=1),
            tf.linalg.set_diag(x, x[:, :, 0, :3] * 2, k=-6),
        ]
    ),
    "evenly spaced": lambda tf, x: x * tf.raw_ops.LinSpace(start=-1.0, stop=2.0, num=4),
    "left shift": lambda tf, x: tf.bitwise.left_shift(tf.cast(x * 9, tf.int32), [0, 3, 31, 40]),
    "widening matmul": lambda tf, x: tf.matmul(*[tf.cast(x * 9, tf.int8)] * 2, transpose_b=True, output_type=tf.int32),
    "blocks with the channels": lambda tf, x: tf.batch_to_space(
        tf.space_to_batch(x, [1, 2, 2], [[0, 0], [0, 1], [1, 1]]), [2], [[1, 0]]
    ),
    "conv": raw("Conv2D", noise(3, 2, 4, 5), STEP, "SAME"),
    "dilated conv": raw("Conv2D", noise(2, 3, 4, 5), [1] * 4, "SAME", dilations=STEP),
    "depthwise": raw("DepthwiseConv2dNative", noise(3, 3, 4, 2), [1, 2, 2, 1], "VALID"),
    "transposed same": backwards([2, 11, 18, 3], (3, 3, 3, 4), 2, "SAME"),
    "transposed valid": backwards([2, 14, 19, 3], (3, 3, 3, 4), 2, "VALID"),
    "transposed sparse": backwards([2, 18, 27, 3], (2, 2, 3, 4), 3, "SAME"),
    "conv 3d": lambda tf, x: tf.nn.max_pool3d(
        tf.nn.conv3d(x[None], noise(2, 3, 3, 4, 2), [1] * 5, "SAME"), 2, 2, "SAME"
    ),
    "dilated conv 1d": lambda tf, x: tf.nn.convolution(x[0], noise(3, 4, 2), padding="SAME", dilations=2),
    "batch statistics": lambda tf, x: tf.compat.v1.nn.fused_batch_norm(x, noise(4), noise(4) + 1)[0],
    "lrn": raw("LRN", depth_radius=1, alpha=0.3),
    "matmul": lambda tf, x: tf.matmul(x[0, 0], x[1, 1], transpose_a=True),
    "batch matmul": lambda tf, x: tf.matmul(x, x[:1], adjoint_b=True),
    "einsum": lambda tf, x: tf.einsum("abcd,ecd->aeb", x, noise(3, 9, 4)),
    "subscripts": lambda tf, x: x[1, None, ..., ::-2, 1:3],
    "split": lambda tf, x: tf.concat([*tf.split(x, [2, -1], 2)[::-1], tf.tile(tf.split(x, 2, 3)[1], [1, 1, 1, 2])], 2),
    "stack": lambda tf, x: tf.stack(tf.unstack(x, axis=1)[1:4], -1),
    "shape arithmetic": lambda tf, x: (
        tf.reshape(x, [tf.shape(x)[0], -1])[:, :5] + tf.cast(tf.range(tf.shape(x)[0] + 3), "float32")
    ),
    "mirror": raw("MirrorPad", [[0, 0], [2, 1], [0, 3], [0, 0]], "REFLECT"),
    "pad": raw("PadV2", [[0, 1], [2, 1], [0, 3], [0, 0]], 2.5),
    "blocks": lambda tf, x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2), 3),
    "gather": lambda tf, x: tf.gather(x, tf.argmax(x, 3), axis=2, batch_dims=2),
    "one hot": lambda tf, x: tf.one_hot(tf.argmin(x, 3, tf.int32), 4),
    "list difference": lambda tf, x: tf.transpose(x[0], tf.raw_ops.ListDiff(x=[2, 3, 0, 1], y=[3]).out),
    "band": raw("MatrixBandPart", -1, 1),
    "where": lambda tf, x: tf.where(tf.reduce_any(x > 1, 3, keepdims=True), x, tf.clip_by_value(x, -0.5, 0.5)),
    "half": lambda tf, x: tf.cast(x, tf.float16),
    "integers": lambda tf, x: tf.cast(x * 9, tf.int32) // -4 % 3,
    "squeeze": lambda tf, x: tf.squeeze(tf.reverse(x[:1, :, :1], [1])),
    "top k": joined(lambda tf, x: tf.math.top_k(tf.round(x), 3)),
    "suppression": joined(suppression("NonMaxSuppressionV4", 50, 0.3, -0.5, pad_to_max_output_size=True)),
    "soft suppression": joined(suppression("NonMaxSuppressionV5", 50, 0.3, 0.1, 0.4, pad_to_max_output_size=True)),
    "combined suppression": joined(
        lambda tf, x: tf.image.combined_non_max_suppression(x[:, :, :1], x[:, :, 1], 3, 20, 0.2, -1.0)
    ),
    "combined suppression by class": joined(
        lambda tf, x: tf.image.combined_non_max_suppression(x, x[..., 0], 2, 30, 0.1, 0.0, True, False)
    ),
    **{
        f"scatter {kind}": raw(f"TensorScatter{kind}", [[1, 2], [0, 5], [1, 2]], noise(3, 9, 4))
        for kind in ("Add", "Max", "Min", "Sub", "Update")
    },
    "fake quant": raw("FakeQuantWithMinMaxArgs", min=-1.0, max=2.1, num_bits=5),
    "fake quant by operands": raw("FakeQuantWithMinMaxVars", -1.3, 0.7, narrow_range=True),
    "fake quant by channel": raw("FakeQuantWithMinMaxVarsPerChannel", [-1.0, 0.2, -3, -0.1], [2.0, 1.5, -1, 0.3]),
    "roll by the data": lambda tf, x: tf.roll(x, tf.cast(x[0, 0, 0, :2] * 20, tf.int32), [1, -2]),
    "moving range": lambda tf, x: tf.range(k := tf.argmax(x[0, 0, 0], output_type=tf.int32), k + 5, 2),
    **{op: lambda tf, x, op=op: raw(op)(tf, tf.round(x[..., :3] * 2) / 4) for op in ("RGBToHSV", "HSVToRGB")},
    **{
        f"{op} {amount}": lambda tf, x, op=op, amount=amount: raw(op, amount)(tf, x[..., :3])
        for op in ("AdjustContrastv2", "AdjustHue", "AdjustSaturation")
        for amount in (-0.3, 0.8)
    },
    **{
        f"warp {method} {mode}": raw("ImageProjectiveTransformV3", WARPS, [13, 11], 3.0, method, mode)
        for method in ("BILINEAR", "NEAREST")
        for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    },
    "warp to infinity": raw("ImageProjectiveTransformV2", [[1, 0, 0.5, 0, 1, -0.5, -0.25, 0]], [4, 7], "NEAREST"),
    **{f"dilation {pad}": raw("Dilation2D", noise(3, 2, 4), STEP, [1, 1, 2, 1], pad) for pad in ("SAME", "VALID")},
    **{
        f"pool with argmax {batch}": joined(
            lambda tf, x, batch=batch: tf.nn.max_pool_with_argmax(
                tf.round(x), 3, 2, "SAME", include_batch_in_index=batch
            )
        )
        for batch in (False, True)
    },
    "conv of any rank": raw("Conv", noise(3, 2, 4, 5), STEP, "SAME"),
    # On one image: TensorFlow's kernel gives a small batch's first result for the second image too.
    **{
        op: lambda tf, x, op=op, size=size, mode=mode: raw(op, *size, MARGINS, noise(3, 2, 4, 5), mode, STEP, "SAME")(
            tf, x[:1]
        )
        for op, size, mode in (("FusedPadConv2D", [], "REFLECT"), ("FusedResizeAndPadConv2D", [[11, 13]], "SYMMETRIC"))
    },
    "transposed depthwise": lambda tf, x: tf.nn.depthwise_conv2d_backprop_input(
        [2, 11, 18, 2], noise(4, 3, 2, 2), x, [1, 2, 2, 1], "SAME"
    ),
    "cross": lambda tf, x: tf.linalg.cross(x[..., :3], x[..., 1:]),
    "elimination": joined(
        lambda tf, x: [
            tf.linalg.det(square := x[:, :, :4] / 4 + tf.eye(4)[::-1] * 2),
            tf.linalg.inv(square, adjoint=True),
            tf.linalg.solve(square, x[:, :, 5:, :2]),
        ]
    ),
    **{
        f"search {side}": lambda tf, x, side=side: tf.searchsorted(
            tf.sort(tf.round(x[..., 0])), tf.round(x[..., 1]), side
        )
        for side in ("left", "right")
    },
    "bincounts": joined(
        lambda tf, x: [
            tf.raw_ops.Bincount(arr=(k := tf.cast(tf.abs(x[0, 0]) * 3, tf.int32)), size=4, weights=x[1, 1]),
            tf.math.bincount(k, minlength=4, maxlength=4, axis=-1),
            tf.raw_ops.DenseBincount(input=k, size=4, weights=tf.zeros([0]), binary_output=True),
        ]
    ),
    **{f"segment {kind}": raw(f"Segment{kind}", [2, 2]) for kind in ("Max", "Mean", "Min", "Prod")},
    "stitch": lambda tf, x: tf.dynamic_stitch([[2, 0], 1, [[2]]], [x, x[0] * 2, x[None, :1] * 3]),
    "tensor diagonals": joined(lambda tf, x: [tf.raw_ops.Diag(diagonal=x[0, 0]), raw("DiagPart")(tf, x[:, :4, :2])]),
    "integer mean of nothing": lambda tf, x: tf.reduce_mean(tf.cast(x[:, :0], tf.int32), 1),
    "l2 loss": raw("L2Loss"),
    "custom gradient": lambda tf, x: tf.identity_n([x + 1, x * 2])[1],
}


@pytest.mark.parametrize("name", CASES)
def test_against_tensorflow(name, tf, tmp_path):
    x = noise(2, 6, 9, 4)
    function = tf.function(lambda x: CASES[name](tf, x), autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([None, *x.shape[1:]]))
    (tmp_path / "model").write_bytes(traced.graph.as_graph_def().SerializeToString())
    graph = nnc.load(tmp_path / "model", inputs=["x"], outputs=["Identity"], input_shapes={"x": x.shape})
    (got,) = nnc.Interpreter(graph).run([x])
    np.testing.assert_allclose(got, traced(x).numpy(), rtol=1e-5, atol=1e-5, strict=True)
