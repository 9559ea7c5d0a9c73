"""Run-time sizes, and lengths that the data decides."""

from itertools import product

import numpy as np
import pytest

import nnc
from nnc.errors import Error, Unsupported
from tests.importers.tflite.cases import CASES, SAME, f32, i32, i64
from tests.importers.tflite.test_recurrent import TANH, State, model
from tests.importers.tflite.writer import Fed, Writer, assert_same, fed, floats, ints, model_of, type_code, weights


def load_sized(writer, folder, shapes, sizes):
    names = [writer.graph.tensors[k].name for k in writer.graph.inputs]
    return nnc.load(writer.save(folder), input_shapes=dict(zip(names, shapes, strict=True)), sizes=sizes)


def shapes_at(shapes, sizes):
    return [[sizes.get(n, n) for n in shape] for shape in shapes]


def assert_follows_litert(writer, folder, shapes, sizes):
    """At both ends of each size, and at the one after its least."""
    graph = load_sized(writer, folder, shapes, sizes)
    for chosen in product(*((size.least, size.least + size.step, size.most) for size in graph.sizes)):
        named = {size.name: n for size, n in zip(graph.sizes, chosen, strict=True)}
        for k, shape in enumerate(shapes_at(shapes, named)):
            writer.graph.tensors[writer.graph.inputs[k]].shape = shape
            writer.arrays[k] = floats(*shape).array
        assert_same(nnc.Interpreter(graph).run(writer.arrays), writer.run_litert())


class Chain(Writer):
    def __call__(self, kind, *operands, result=f32, **options):
        """An int stands for a tensor. The last operator's results are the outputs."""
        inputs = [x if type(x) is int else self.input(x) if isinstance(x, Fed) else self.constant(x) for x in operands]
        self.graph.outputs = [self.tensor(dtype) for dtype in (result if isinstance(result, list) else [result])]
        self.operator(kind, inputs, self.graph.outputs, **options)
        return self.graph.outputs if isinstance(result, list) else self.graph.outputs[0]

    def part_of_shape(self, x, start, end, **masks):
        shape = self("SHAPE", x, result=i32, outType=type_code(i32))
        return self("STRIDED_SLICE", shape, [start], [end], [1], result=i32, offset=False, **masks)

    def extent(self, x, axis):
        return self.part_of_shape(x, axis, axis + 1, shrinkAxisMask=1)

    def pack(self, *scalars):
        return self("PACK", *scalars, result=i32, valuesCount=len(scalars), axis=0)


def flatten(m, x):
    return m("RESHAPE", x, m.pack(m.extent(x, 0), i32(-1)))


def dilated(m, x):
    """As TensorFlow writes a dilation of 2 where it does not know the image's size."""
    odd = m("FLOOR_MOD", m.part_of_shape(x, 1, 3), i32(2), result=i32)
    crops = m("PACK", [0, 0], odd, result=i32, valuesCount=2, axis=1)
    blocks = m("SPACE_TO_BATCH_ND", x, [2, 2], m("ADD", crops, i32(2), result=i32, fusedActivationFunction=0))
    y = m("CONV_2D", blocks, weights(2, 3, 3, 3), weights(2), padding=1, strideH=1, strideW=1)
    return m("BATCH_TO_SPACE_ND", y, [2, 2], crops)


def doubled(m, x):
    return m("MUL", m.part_of_shape(x, 1, 3), i32(2), result=i32, fusedActivationFunction=0)


def transposed_conv(m, x):
    shape = m("CONCATENATION", m.part_of_shape(x, 0, 1), doubled(m, x), [2], result=i32, axis=0)
    return m("TRANSPOSE_CONV", shape, weights(2, 3, 3, 3), x, padding=SAME, strideH=2, strideW=2)


def attention(m, x):
    rows = m("RESHAPE", x, m.pack(m.extent(x, 0), i32(-1), i32(3)))
    places = m("RANGE", i32(0), m.extent(rows, 1), i32(1), result=i32)
    is_earlier = m("LESS_EQUAL", places, m("EXPAND_DIMS", places, i32(1), result=i32), result=bool)
    scores = m("SELECT_V2", is_earlier, m("BATCH_MATMUL", rows, rows, adjointRhs=True), f32(-1e9))
    return m("BATCH_MATMUL", m("SOFTMAX", scores, beta=0.1), rows, adjointRhs=False)


IMAGES = {
    "flatten": flatten,
    "axes merged as for an einsum": lambda m, x: m(
        "RESHAPE", x, m("UNSORTED_SEGMENT_PROD", m.part_of_shape(x, 0, 4), [0, 1, 1, 2], i32(3), result=i32)
    ),
    "dilation": dilated,
    "transposed convolution": transposed_conv,
    "attention": attention,
    "bilinear": lambda m, x: m("RESIZE_BILINEAR", x, doubled(m, x), halfPixelCenters=True),
    "nearest to one size": lambda m, x: m("RESIZE_NEAREST_NEIGHBOR", x, [5, 4], alignCorners=True),
    "SAME": lambda m, x: m("AVERAGE_POOL_2D", x, padding=SAME, strideH=2, strideW=3, filterHeight=3, filterWidth=2),
    "last row, backwards": lambda m, x: m(
        "STRIDED_SLICE", x, [0, -1, -1], [0, 0, 0], [1, 1, -2], endMask=5, shrinkAxisMask=2
    ),
    "fill": lambda m, x: m("FILL", m.part_of_shape(x, 0, 3), f32(2)),
}


@pytest.mark.parametrize("name", IMAGES)
def test_sized_images_match_litert(name, tmp_path):
    IMAGES[name](chain := Chain(), chain.input(floats(1, 4, 4, 3)))
    assert_follows_litert(chain, tmp_path, [["n", "h", "w", 3]], {"n": (1, 2), "h": (1, 6), "w": (2, 7)})


def lstm(batch):
    matrices = [weights(4, width) / 2 for width in (3, 4) for _ in range(4)]
    operands = *matrices, *[None] * 3, *(weights(4) for _ in range(4)), None, None, *[State((batch, 4))] * 2
    return model("UNIDIRECTIONAL_SEQUENCE_LSTM", floats(batch, 2, 3), *operands, fusedActivationFunction=TANH)


def test_an_lstm_takes_any_number_of_steps_but_the_batch_of_its_state(tmp_path):
    assert_follows_litert(lstm(2), tmp_path, [[2, "steps", 3]], {"steps": (1, 9)})
    with pytest.raises(Error, match=r"its state is float32\[2x4\], so its batch size.*n=1\.\.2"):
        load_sized(lstm(2), tmp_path, [["n", 2, 3]], {"n": (1, 2)})


@pytest.mark.parametrize(
    ("writer", "message"),
    [
        (model_of("SQUEEZE", floats(2, 3), squeezeDims=[]), "whether n is 1"),
        (model_of("RESHAPE", floats(2, 3), [3, 2]), "cannot reshape.*when n is 1"),
        (model_of("UNPACK", floats(2, 3), num=2, axis=0, results=2), "does not have 2 parts when n is 1"),
        (model_of("SLICE", floats(2, 3), [0, 0], [2, 3]), "the slice leaves.*when n is 1"),
    ],
)
def test_a_size_that_the_file_has_fixed_is_named(writer, message, tmp_path):
    with pytest.raises(Error, match=message):
        load_sized(writer, tmp_path, [["n", 3]], {"n": (1, 4)})


@pytest.mark.slow
@pytest.mark.parametrize("family", CASES)
def test_every_operator_is_right_at_each_size_or_refused(family, tmp_path):
    """Each extent of each case in turn, wherever the inputs have it."""
    accepted = 0
    for kind, operands, options in CASES[family]:
        writer = model_of(kind, *operands, **options)
        for extent in {n for array in writer.arrays for n in array.shape}:
            shapes = [["n" if n == extent else n for n in array.shape] for array in writer.arrays]
            try:
                graph = load_sized(writer, tmp_path, shapes, {"n": (extent, extent + 3)})
            except Error as refusal:
                assert "malformed" not in refusal.message and " n" in refusal.message, kind
                continue
            accepted += 1
            for n in range(extent, extent + 4):
                arrays = list(map(np.resize, writer.arrays, at := shapes_at(shapes, {"n": n})))
                expected = nnc.Interpreter(load_sized(writer, tmp_path, at, {})).run(arrays)
                assert_same(nnc.Interpreter(graph).run(arrays), expected)
    assert accepted


def positive(m, x):
    return m("GREATER", x, f32(0), result=bool)


def how_many(m, x):
    return m("SUM", m("CAST", positive(m, x), result=i32), [0, 1], result=i32, keepDims=False)


def few(m, x):
    return m("MINIMUM", how_many(m, x), i32(3), result=i32)


def suppressed(m, x):
    scores = m("REDUCE_MAX", x, [1], keepDims=False)
    indices, found = m("NON_MAX_SUPPRESSION_V4", x, scores, i32(4), f32(0.2), f32(0), result=[i32, i32])
    return m("SLICE", indices, [0], m.pack(found), result=i32)


COUNTED = {
    "where": lambda m, x: m("WHERE", positive(m, x), result=i64),
    "mask": lambda m, x: m("GATHER_ND", x, m("WHERE", positive(m, x), result=i64)),
    "unique": lambda m, x: m("UNIQUE", m("RESHAPE", m("CEIL", x), [-1]), result=[f32, i64], idxOutType=type_code(i64)),
    "suppression": suppressed,
    "range": lambda m, x: m("RANGE", i32(0), how_many(m, x), i32(2), result=i32),
    "fill": lambda m, x: m("FILL", m.pack(how_many(m, x), i32(2)), f32(7)),
    "top k": lambda m, x: m("TOPK_V2", x, few(m, x), result=[f32, i32]),
    "the rest": lambda m, x: m("SLICE", x, m.pack(few(m, x), i32(1)), [-1, 2]),
    "first rows": lambda m, x: m("STRIDED_SLICE", x, [1], m.pack(how_many(m, x)), [2], offset=False),
    "rows backwards": lambda m, x: m("STRIDED_SLICE", x, m.pack(few(m, x)), [0], [-1], offset=False),
}


@pytest.mark.parametrize("name", COUNTED)
def test_a_length_that_the_data_decides_needs_no_option(name, tmp_path):
    COUNTED[name](chain := Chain(), chain.input(floats(6, 4)))
    interpreter, x = nnc.Interpreter(nnc.load(chain.save(tmp_path))), chain.arrays[0]
    for chain.arrays in [x], [x - np.sort(x, None)[-3]], [-abs(x) - 1], [abs(x)]:
        assert_same(interpreter.run(chain.arrays), chain.run_litert())


def test_a_length_without_a_worst_case_takes_bounds(tmp_path):
    path = (writer := model_of("RANGE", 2, fed(7), 2, result=i32)).save(tmp_path)
    with pytest.raises(Unsupported, match="--size t3=LEAST"):
        nnc.load(path)
    interpreter = nnc.Interpreter(nnc.load(path, sizes={"t3": (0, 5)}))
    assert_same(interpreter.run(writer.arrays), writer.run_litert())
    with pytest.raises(Error, match="leave its bounds"):
        interpreter.run([np.array(40, i32)])


def test_a_slice_that_leaves_its_tensor_fails_the_run(tmp_path):
    writer = model_of("SLICE", ints(5), [2], fed([4]), result=i32)
    with pytest.raises(Error, match="leave its bounds"):
        nnc.Interpreter(nnc.load(writer.save(tmp_path))).run(writer.arrays)


@pytest.mark.slow
def test_compiled_lengths_follow_the_data(tmp_path):
    chain = Chain()
    x = chain.input(floats(6, 4))
    chain.graph.outputs = [int(y) for build in COUNTED.values() for y in np.ravel(build(chain, x))]
    graph, given = load_sized(chain, tmp_path, [["n", 4]], {"n": (3, 6)}), chain.arrays[0]
    with nnc.compile(graph, tmp_path / "out").session() as session:
        for rows in abs(given), given[:4], -abs(given[:3]) - 1:
            assert_same(session.run([rows]), nnc.Interpreter(graph).run([rows]))
