"""A file that is imported with free sizes computes what it does when it is imported at any one of them."""

import re

import numpy as np
import onnx
import pytest

import nnc
from nnc.errors import Unsupported
from tests.support.onnx_models import floats, onnx_runtime_session, parse

SIZES = {"b": (1, 3), "n": (1, 12), "h": (3, 16), "w": (4, 20)}
TRIALS = [{"b": 3, "n": 12, "h": 16, "w": 20}, {"b": 1, "n": 1, "h": 3, "w": 4}, {"b": 2, "n": 5, "h": 8, "w": 7}]
INPUTS = {"x": ("b", "n", 4), "image": ("b", 2, "h", "w")}
WEIGHTS = {"filters": (2, 2, 3, 3), "pair": (2,), "W4": (2, 12, 4), "R4": (2, 12, 3), "W3": (1, 9, 4), "R3": (1, 9, 3)}

# Each case can use these. A list in braces, or a number in angle brackets, becomes a constant.
PRELUDE = """
    shape = Shape(x)  b = Gather(shape, <0>)  n = Gather(shape, <1>)  bs = Unsqueeze(b, {0})  ns = Unsqueeze(n, {0})
    steps = Range(<0>, n, <1>)  time_first = Transpose<perm = [1, 0, 2]>(x)
    sides = Shape<start = 2>(image)  leading = Shape<end = 2>(image)  real_sides = Cast<to = 1>(sides)
"""
RESIZED = "size = Concat<axis = 0>(leading, wanted)  y = Resize<{}>(image, , , size)"
SUMS = """body = step (int64 i, bool c, float[b, 4] sum) => (more, next, row) {
    more = Identity(c)  item = Gather<axis = 1>(x, i)  next = Add(sum, item)  row = Tanh(next) }"""

SHAPES = {
    "heads": "r = Reshape(x, {0, 0, 2, -1})  t = Transpose(r)  s = Concat<axis = 0>({-1}, ns)  y = Reshape(t, s)",
    "expand": "s = Concat<axis = 0>(bs, {-1}, ns)  e = Equal(s, <-1>)  t = Where(e, <1>, s)  y = Expand(steps, t)",
    "causal mask": "s = Concat<axis = 0>(ns, ns)  z = ConstantOfShape(s)  o = Add(z, <1.0>)  y = Trilu(o, <1>)",
    "eye": "s = Concat<axis = 0>(ns, bs)  z = ConstantOfShape(s)  y = EyeLike<k = -1>(z)",
    "tile": "r = Concat<axis = 0>({2}, bs, {1})  y = Tile(x, r)",
    "ranges": "f = Cast<to = 1>(n)  r = Range(<0.5>, f, <0.75>)  y = Range(n, <-3>, <-2>)  y2 = Identity(r)",
    "slices": "y = Slice(x, {-3}, {9}, {1})  e = Sub(ns, {1})  y2 = Slice(x, e, {-99}, {1}, {-2})",
    "last": "y = Gather<axis = 1>(x, <-1>)  y2 = Slice(x, {-1}, {9223372036854775807}, {1})",
    "split": "y, y2 = Split<axis = 3, num_outputs = 2>(image)",
    "chunks": "s = SplitToSequence<axis = 1>(x, n)  y = SequenceAt(s, <0>)",
    "pad to a multiple": """
        r = Neg(sides)  m = Mod(r, <4>)  p = Concat<axis = 0>({0, 0, 0, 0, 0, 0}, m)  t = Pad(image, p)
        y = SpaceToDepth<blocksize = 2>(t)  y2 = DepthToSpace<blocksize = 2>(y)""",
    "reflect": 'y = Pad<mode = "reflect">(image, {0, 0, 2, 1, 0, 0, -1, 3})',
    "fractions": """
        f = Mul(real_sides, <0.75>)  low = Floor(f)  high = Ceil(f)  near = Round(f)  s = Cast<to = 7>(low)
        e = Cast<to = 7>(high)  r = Cast<to = 7>(near)  y = Slice(image, s, e, {2, 3})  y2 = ConstantOfShape(r)""",
    "choice": "big = Greater(ns, {4})  half = Div(ns, {2})  e = Where(big, half, ns)  y = Slice(x, {0}, e, {1})",
    "sums": "y = CumSum(x, <1>)  y2 = CumSum<exclusive = 1, reverse = 1>(x, <1>)  y3 = ReduceMean(steps)",
    "elements": "i = ArgMax<axis = 1>(x)  y = GatherElements<axis = 1>(x, i)  y2 = ScatterElements<axis = 1>(x, i, y)",
    "rows": """
        i = ArgMin<axis = 1>(x)  j = Slice(i, {0}, {1}, {2})  y = GatherND<batch_dims = 1>(x, j)
        k = Unsqueeze(steps, {1})  r = Neg(time_first)  y2 = ScatterND(time_first, k, r)""",
    "one hot": "y = OneHot(steps, n, pair)",
    "top": "k = Min(ns, {3})  y, y2 = TopK<axis = 1>(x, k)",
    "diagonal": 't = Einsum<equation = "bik,bjk->bij">(x, x)  y = Einsum<equation = "bii->bi">(t)',
    "frames": "s = Reshape(x, {0, -1, 1})  y = STFT(s, <3>, , <4>)",
}
LAYERS = {
    "ceil mode": """
        y, y2 = MaxPool<kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 0], ceil_mode = 1>(image)
        y3 = AveragePool<kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1,
                         count_include_pad = 1>(image)""",
    "same": """
        y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(image)
        y2 = Conv<strides = [2, 3], auto_pad = "SAME_UPPER">(image, filters)""",
    "transposed": """
        y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 0]>(image, filters)
        y2 = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(image, filters)""",
    "sampling": """
        grid = Transpose<perm = [0, 2, 3, 1]>(image)  y = GridSample<padding_mode = "reflection">(image, grid)""",
    "recurrent": """
        r = Range(<0>, b, <1>)  d = Sub(n, r)  m = Max(d, <1>)  lengths = Cast<to = 6>(m)
        y, y2 = LSTM<hidden_size = 3, direction = "bidirectional">(time_first, W4, R4, , lengths)
        y3 = GRU<hidden_size = 3>(time_first, W3, R3)  y4 = ReverseSequence(time_first, m)""",
}
RESIZES = {
    "double": """
        y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(image, , {1.0, 1.0, 2.0, 2.0})
        i = Cast<to = 6>(image)  y2 = Resize(i, , {1.0, 1.0, 1.0, 3.0})""",
    "by scales": 'y = Resize<mode = "linear">(image, , {1.0, 1.0, 0.5, 1.5})  y2 = Resize(x, , {1.0, 2.5, 1.0})',
    "to fixed": "wanted = Identity({8, 7})" + RESIZED.format('mode = "cubic", exclude_outside = 1'),
    "antialias": "wanted = Identity({5, 7})" + RESIZED.format('mode = "linear", antialias = 1'),
    "crop": """
        wanted = Concat<axis = 0>(ns, bs)
        y = Resize<mode = "linear", axes = [2, 3], coordinate_transformation_mode = "tf_crop_and_resize">(
            image, {0.25, -0.1, 0.8, 1.1}, , wanted)""",
    **{
        mode: "wanted = Concat<axis = 0>(ns, {7})"
        + RESIZED.format(f'mode = "{kind}", coordinate_transformation_mode = "{mode}"')
        for kind, mode in [
            ("linear", "align_corners"),
            ("linear", "pytorch_half_pixel"),
            ("cubic", "half_pixel_symmetric"),
            ("nearest", "tf_half_pixel_for_nn"),
            ("nearest", "half_pixel"),
        ]
    },
}
CONTROL = {
    "decided": """
        f = Cast<to = 1>(n)  half = Mul(f, <0.5>)  c = Less(half, <9.5>)
        y = If(c)<then_branch = p () => (r) { r = Neg(x) }, else_branch = q () => (s) { s = Det(x) }>""",
    "branch": """
        c = Less(n, <5>)  flat = Concat<axis = 0>({-1}, ns)
        y = If(c)<then_branch = p () => (r) { r = Reshape(x, flat) },
                  else_branch = q () => (s) { t = Abs(x)  s = Reshape(t, flat) }>""",
    "branches of two shapes": """
        c = Less(n, <5>)
        y = If(c)<then_branch = p () => (r) { r = Concat<axis = 1>(x, x) },
                  else_branch = q () => (s) { s = Neg(x) }>""",
    "loop": f"start = ReduceMax<keepdims = 0>(x, {{1}})  y, y2 = Loop(n, , start)<{SUMS}>",
    "maybe no step": f"start = ReduceMax<keepdims = 0>(x, {{1}})  m = Sub(n, <1>)  y, y2 = Loop(m, , start)<{SUMS}>",
    "scan": """
        start = ReduceMin<keepdims = 0>(x, {1})
        y, y2 = Scan(start, x)<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            body = step (float[b, 4] peak, float[b, 4] item) => (next, row) {
                next = Max(peak, item)  row = Neg(next) }>""",
}
CASES = SHAPES | LAYERS | RESIZES | CONTROL

# The data decides `k`, from 0 to the number of elements in x.
POSITIVES = (
    "mask = Greater(x, <1.0>)  ones = Cast<to = 7>(mask)  k = ReduceSum<keepdims = 0>(ones)  ks = Unsqueeze(k, {0})"
)
COUNTED = {
    "range": """
        r = Range(<0>, k, <1>)  z = ConstantOfShape(ks)  f = Cast<to = 1>(r)  y = Add(z, f)  y2 = Range(<2>, k, <3>)""",
    "slices": "y = Slice(x, {1}, ks, {1})  y2 = Slice(x, ks, {-99}, {1}, {-2})  m = Neg(ks)  y3 = Slice(x, m, ks, {1})",
    "top": "m = Min(ks, ns)  y, y2 = TopK<axis = 1>(x, m)",
    "pad": "p = Concat<axis = 0>({0, 1, 0, 0}, ks, {0})  y = Pad(x, p)",
    "reshape": "m = Reshape(mask, {-1})  v = Compress(x, m)  s = Concat<axis = 0>(ks, {1})  y = Reshape(v, s)",
    "branch": """
        c = Equal(k, <0>)
        y = If(c)<then_branch = p () => (r) { r = ConstantOfShape<value = int64[1] {7}>({3, 1}) },
                  else_branch = q () => (s) { s = NonZero(mask) }>""",
}


def model_of(body):
    stored = {}

    def store(match):
        numbers = np.array(match[1].split(","), np.float32 if "." in match[1] else np.int64)
        stored[name := f"stored_{len(stored)}"] = numbers.reshape(()) if match[0][0] == "<" else numbers
        return name

    text = re.sub(r"(?<!\] )[{<](-?\d[-\d., ]*)[}>]", store, PRELUDE + body)
    inputs = ", ".join(f"float[{', '.join(map(str, shape))}] {name}" for name, shape in INPUTS.items())
    outputs = ", ".join(sorted(set(re.findall(r"\by\d?\b", body))))
    model = parse(f"g ({inputs}) => ({outputs}) {{ {text} }}", opset=19)
    stored |= {name: floats(*shape) for name, shape in WEIGHTS.items()}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in stored.items())
    return model


def loaded(body, folder, sizes=SIZES):
    onnx.save(model_of(body), folder / "model.onnx")
    return nnc.load(folder / "model.onnx", sizes=sizes)


def feed_at(sizes):
    return {name: floats(*(sizes.get(n, n) for n in shape)) for name, shape in INPUTS.items()}


def assert_equal(results, expected, tolerance=1e-6):
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_free_sizes_equal_fixed_ones(name, tmp_path):
    free = nnc.Interpreter(loaded(CASES[name], tmp_path))
    for sizes in TRIALS:
        assert_equal(
            free.run(feed_at(sizes)), nnc.Interpreter(loaded(CASES[name], tmp_path, sizes)).run(feed_at(sizes))
        )


@pytest.mark.parametrize("name", COUNTED)
def test_lengths_from_the_data(name, tmp_path):
    body = POSITIVES + " " + COUNTED[name]
    interpreter, runtime = nnc.Interpreter(loaded(body, tmp_path)), onnx_runtime_session(model_of(body))
    for sizes in TRIALS:
        for shift in 0, -1, -9:
            feed = {name: x + np.float32(shift) for name, x in feed_at(sizes).items()}
            assert_equal(interpreter.run(feed), runtime.run(None, feed))


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", [*CASES.values(), *(f"{POSITIVES} {x}" for x in COUNTED.values())], ids=[*CASES, *COUNTED]
)
def test_compiled_code_equals_the_interpreter(body, tmp_path):
    graph = loaded(body, tmp_path)
    with nnc.compile(graph, tmp_path / "out").session() as session:
        for sizes in TRIALS:
            assert_equal(session.run(feed_at(sizes)), nnc.Interpreter(graph).run(feed_at(sizes)), 2e-5)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Squeeze(x)", r"whether it can drop the axis of b must be known.*b=1\.\.3"),
        ("y = ReduceSum(x, bs)", r"must be known at compile time, but depends on b=1\.\.3"),
        ("f = Sqrt(real_sides)  s = Cast<to = 7>(f)  y = Reshape(x, s)", r"its shape must be known.*h=3\.\.16"),
        ("y = Resize(image, , {1.0, 1.0, 1.0, 1.3})", r"in floats, whose rounding gives another when w is 90"),
        (
            "e = Slice(x, {1}, {99}, {1})  m = Sub(ns, {1})  r = Concat<axis = 0>(m, {-1})  y = Reshape(e, r)",
            r"a 0 in the shape .* copies another extent",
        ),
        ("s = SplitToSequence<axis = 1>(x)  y = SequenceAt(s, <0>)", r"depends on n=1\.\.12"),
    ],
)
def test_what_the_sizes_leave_open_is_refused(body, reason, tmp_path):
    with pytest.raises(Unsupported, match=reason):
        loaded(body, tmp_path, SIZES | {"w": (4, 200)})


def test_a_negative_extent_fails_the_run(tmp_path):
    graph = loaded(f"{POSITIVES}  s = Sub(ks, {{1}})  y = ConstantOfShape(s)", tmp_path)
    with pytest.raises(nnc.Error, match="leave its bounds"):
        nnc.Interpreter(graph).run({name: x * 0 for name, x in feed_at(TRIALS[1]).items()})
