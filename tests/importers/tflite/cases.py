"""Uses of every builtin operator, with the options and edge cases that change its meaning."""

from itertools import product

import numpy as np

from tests.importers.tflite.writer import bools, fed, floats, ints, type_code, weights

f32, i32, i64, u32 = np.float32, np.int32, np.int64, np.uint32
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
HALVES = fed([-2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 3.2], f32)


def case(kind, *operands, **options):
    return kind, operands, options


def elementwise():
    for kind in ("ABS", "CEIL", "FLOOR", "NEG", "ROUND", "SIGN"):
        yield case(kind, HALVES)
    for kind in ("COS", "ELU", "EXP", "GELU", "HARD_SWISH", "LOGISTIC", "SIN", "SQUARE", "TANH"):
        yield case(kind, floats(3, 5))
    for kind in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
        yield case(kind, floats(40, low=-8, high=8))
    for kind in ("LOG", "RSQRT", "SQRT"):
        yield case(kind, floats(7, low=0.1))
    yield case("GELU", floats(20), approximate=True)
    yield case("LEAKY_RELU", floats(20), alpha=1.5)
    for kind, activation in product(("ADD", "SUB", "MUL", "DIV"), (0, RELU, RELU_N1_TO_1, RELU6)):
        yield case(kind, floats(2, 1, 5), floats(3, 1), fusedActivationFunction=activation)
    for kind in ("FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"):
        yield case(kind, floats(2, 3, 5), weights(3, 1))
    for kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "MUL"):
        yield case(kind, fed([7, -7, 7, -7, 6, -6, 0]), fed([2, 2, -2, -2, -3, 3, 5]), result=i32)
    yield case("FLOOR_DIV", fed([1], f32), fed([0.1], f32))
    yield case("ATAN2", floats(9), floats(9))
    yield case("POW", floats(2, 5, low=0.5), weights(5))
    yield case("ADD_N", floats(2, 3), floats(2, 3), floats(2, 3))
    for kind in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield case(kind, fed([[1], [2], [np.nan]], f32), fed([1, 2, 3], f32), result=bool)
    for kind in ("LOGICAL_AND", "LOGICAL_OR"):
        yield case(kind, fed([[0], [1]], bool), fed([0, 1], bool), result=bool)
    yield case("LOGICAL_NOT", bools(6), result=bool)
    yield case("BITWISE_XOR", ints(6), ints(6), result=i32)
    yield case("RIGHT_SHIFT", fed([-100, 100, -100, 100, 100]), fed([2, 2, 40, 40, -1]), result=i32)
    yield case("SELECT", fed([1, 0, 1], bool), floats(3, 3), floats(3, 3))
    yield case("SELECT", bools(3, 3), floats(3, 3), floats(3, 3))
    yield case("SELECT_V2", fed([1, 0, 1], bool), floats(3, 3), floats(3, 1))
    yield case("CAST", HALVES, result=i32)
    yield case("CAST", HALVES, result=bool)
    yield case("CAST", floats(9), result=np.float16)
    yield case("CAST", ints(5, low=0, high=256, dtype=np.uint8), inDataType=type_code(np.uint8))
    yield case("BITCAST", ints(8), result=u32)
    yield case("BUCKETIZE", HALVES, boundaries=[-1.5, 0, 2], result=i32)
    yield case("DEQUANTIZE", weights(2, 3, dtype=np.float16))
    yield case("FAKE_QUANT", floats(50), min=-1.3, max=2.9, numBits=4)
    yield case("FAKE_QUANT", floats(50), min=0.5, max=2.9, numBits=8)


def linear():
    for padding in (SAME, VALID):
        strided = {"padding": padding, "strideH": 2, "strideW": 3}
        dilated = {**strided, "dilationHFactor": 3, "dilationWFactor": 2, "fusedActivationFunction": RELU6}
        yield case("CONV_2D", floats(2, 9, 8, 3), weights(4, 2, 3, 3), weights(4), **dilated)
        yield case("CONV_2D", floats(1, 6, 7, 6), weights(4, 3, 2, 3), weights(4), **strided)
        yield case("DEPTHWISE_CONV_2D", floats(2, 9, 8, 3), weights(1, 2, 3, 6), weights(6), **dilated)
        yield case("CONV_3D", floats(1, 4, 7, 8, 2), weights(2, 2, 3, 2, 3), weights(3), strideD=1, **dilated)
        for kind in ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"):
            yield case(kind, floats(2, 7, 8, 3), filterHeight=3, filterWidth=4, **strided)
    strides = {"strideH": 2, "strideW": 3}
    for padding, size, kernel in (
        (SAME, (8, 9), (3, 4)),
        (SAME, (7, 7), (4, 5)),
        (SAME, (8, 9), (1, 2)),
        (VALID, (9, 10), (3, 4)),
        (VALID, (10, 12), (3, 4)),
    ):
        operands = [2, *size, 3], weights(3, *kernel, 2), floats(2, 4, 3, 2)
        yield case("TRANSPOSE_CONV", *operands, padding=padding, **strides)
        yield case("TRANSPOSE_CONV", *operands, weights(3), padding=padding, fusedActivationFunction=RELU, **strides)
        operands = [1, 2, *size, 3], weights(1, *kernel, 3, 2), floats(1, 2, 4, 3, 2), weights(3)
        yield case("CONV_3D_TRANSPOSE", *operands, padding=padding, strideD=1, **strides)
    yield case("FULLY_CONNECTED", floats(2, 3, 4), weights(5, 6), weights(5), fusedActivationFunction=RELU)
    yield case("FULLY_CONNECTED", floats(2, 4), weights(5, 4), None, asymmetricQuantizeInputs=True)
    yield case("FULLY_CONNECTED", floats(2, 4), floats(5, 4), weights(5))
    for shape in ((4,), (2, 3, 4), (2, 1, 3, 2, 4)):
        yield case("FULLY_CONNECTED", floats(*shape), weights(5, 4), weights(5), keepNumDims=True)
    for left, right in product((False, True), repeat=2):
        yield case("BATCH_MATMUL", floats(2, 1, 3, 3), floats(4, 3, 3), adjointLhs=left, adjointRhs=right)


def spatial():
    for size in ([9, 13], [3, 2], [1, 1], [5, 21]):
        for mode in ({"alignCorners": False}, {"alignCorners": True}, {"halfPixelCenters": True}):
            yield case("RESIZE_BILINEAR", floats(2, 5, 6, 2), size, **mode)
            yield case("RESIZE_NEAREST_NEIGHBOR", floats(2, 5, 6, 2), size, **mode)
    yield case("RESIZE_NEAREST_NEIGHBOR", floats(1, 3, 4, 1), [7, 6], alignCorners=True, halfPixelCenters=True)
    yield case("DEPTH_TO_SPACE", floats(2, 2, 3, 8), blockSize=2)
    yield case("SPACE_TO_DEPTH", floats(2, 4, 6, 3), blockSize=2)
    yield case("SPACE_TO_BATCH_ND", floats(2, 3, 7, 2), [2, 3], [[1, 0], [0, 2]])
    yield case("SPACE_TO_BATCH_ND", floats(2, 5, 2), [2], [[0, 1]])
    yield case("BATCH_TO_SPACE_ND", floats(12, 2, 3, 2), [2, 3], [[1, 0], [0, 2]])
    yield case("BATCH_TO_SPACE_ND", floats(4, 3, 2), [2], [[1, 1]])


def reductions():
    for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"):
        yield case(kind, floats(2, 3, 4), [0, -1, 2], keepDims=False)
        yield case(kind, floats(2, 3, 4), 1, keepDims=True)
        yield case(kind, ints(4, 3), [1], keepDims=False, result=i32)
    yield case("SUM", floats(2, 3), [], keepDims=False)
    for kind in ("REDUCE_ALL", "REDUCE_ANY"):
        yield case(kind, fed([[0, 0], [0, 1], [1, 1]], bool), [1], keepDims=False, result=bool)
    for kind, dtype in product(("ARG_MAX", "ARG_MIN"), (i32, i64)):
        yield case(kind, ints(3, 9, 2, low=0, high=3), [-2], outputType=type_code(dtype), result=dtype)
    for exclusive, reverse in product((False, True), repeat=2):
        yield case("CUMSUM", floats(2, 11, 3), 1, exclusive=exclusive, reverse=reverse)
    yield case("CUMSUM", ints(2, 1), -1, exclusive=True, result=i32)
    yield case("SOFTMAX", floats(2, 3, 5), beta=1)
    yield case("SOFTMAX", floats(2, 5), beta=0.3)
    yield case("LOG_SOFTMAX", floats(2, 3, 5))
    yield case("L2_NORMALIZATION", fed([[3, 4], [0, 0], [1e-8, 0]], f32), fusedActivationFunction=0)
    for radius in (2, 20):
        yield case("LOCAL_RESPONSE_NORMALIZATION", floats(1, 2, 3, 7), radius=radius, bias=2, alpha=0.3, beta=0.75)


def shapes():
    yield case("RESHAPE", floats(2, 6), [3, -1])
    yield case("RESHAPE", floats(2, 6), newShape=[4, 3])
    yield case("RESHAPE", floats(2, 6), [12], newShape=[4, 3])
    yield case("RESHAPE", floats(1, 1), [])
    yield case("RESHAPE", floats(1, 1), newShape=[0])
    yield case("SQUEEZE", floats(1, 3, 1), squeezeDims=[])
    yield case("SQUEEZE", floats(1, 3, 1), squeezeDims=[-1])
    yield case("EXPAND_DIMS", floats(2, 3), -2)
    yield case("TRANSPOSE", floats(2, 3, 4), [2, 0, 1])
    yield case("BROADCAST_TO", floats(3, 1), [2, 3, 4])
    yield case("BROADCAST_ARGS", [3, 1], [2, 1, 4], result=i32)
    yield case("CONCATENATION", floats(2, 3), weights(2, 1), floats(2, 2), axis=-1)
    yield case("PACK", floats(2, 3), floats(2, 3), valuesCount=2, axis=-1)
    yield case("TILE", floats(2, 3), [2, 3])
    yield case("DILATE", floats(2, 3), [3, 2], f32(7))
    yield case("PAD", floats(2, 3), [[1, 0], [2, 3]])
    yield case("PADV2", floats(2, 3), np.array([[1, 0], [2, 3]], i64), f32(-7))
    yield case("MIRROR_PAD", floats(3, 4), [[2, 0], [1, 3]], mode=0)
    yield case("MIRROR_PAD", floats(3, 4), [[3, 0], [1, 4]], mode=1)
    yield case("RANK", floats(2, 3), result=i32)
    yield case("SHAPE", floats(2, 3), outType=type_code(i64), result=i64)
    yield case("FILL", [2, 3], floats())
    yield case("RANGE", 9, -2, -3, result=i32)
    yield case("RANGE", f32(0.5), f32(3), f32(0.3))
    yield case("ZEROS_LIKE", ints(2, 3), result=i32)


def slices():
    yield case("SLICE", floats(4, 5), [1, 2], [2, -1])
    yield case("SLICE", floats(4, 5), fed([1, 0]), [2, 5])
    yield case("SPLIT", -1, floats(2, 6), numSplits=3, results=3)
    yield case("SPLIT_V", floats(2, 7), [2, -1, 1], 1, numSplits=3, results=3)
    yield case("UNPACK", floats(2, 3, 4), num=3, axis=-2, results=3)
    yield case("REVERSE_V2", floats(2, 3, 4), [1, 2])
    for start in ([1, 2, 0], [-3, 9, 1]):
        yield case("DYNAMIC_UPDATE_SLICE", floats(4, 5, 2), floats(2, 2, 2), fed(start))
    x = floats(4, 5, 6)
    yield case("STRIDED_SLICE", x, [1, -1, -99], [99, -99, -1], [2, -2, 3], offset=False)
    yield case("STRIDED_SLICE", x, [1, 1, 1], [3, 3, 3], [1, -1, 1], beginMask=3, endMask=6)
    yield case("STRIDED_SLICE", x, [-1, 2], [0, 4], [1, 1], shrinkAxisMask=1)
    yield case("STRIDED_SLICE", x, [0, 0, 2], [0, 0, 3], [1, 1, 1], newAxisMask=1, ellipsisMask=2, shrinkAxisMask=4)
    yield case("STRIDED_SLICE", x, [1, 0, 0], [3, 0, 0], [1, 1, 1], ellipsisMask=2, newAxisMask=4)
    yield case("STRIDED_SLICE", x, [1, -3, 4], [2, 2, -3], [1, 1, -1], offset=True)


def indexing():
    yield case("GATHER", floats(3, 4, 2), ints(2, 3, low=0, high=4), axis=-2)
    yield case("GATHER", floats(3, 4), 2, axis=0)
    yield case("GATHER", floats(2, 3, 4, 2), ints(2, 5, low=0, high=4, dtype=i64), axis=2, batchDims=1)
    yield case("GATHER", floats(2, 3, 4), ints(2, 3, 2, low=0, high=4), axis=2, batchDims=-1)
    yield case("GATHER_ND", floats(3, 4, 2), ints(2, 5, 2, low=0, high=3))
    yield case("EMBEDDING_LOOKUP", ints(5, low=0, high=4), weights(4, 3))
    for axis in (-1, 0, 1):
        yield case("ONE_HOT", fed([[0, 3], [-1, 4], [2, 1]]), 4, f32(5), f32(-1), axis=axis)
    yield case("REVERSE_SEQUENCE", floats(4, 2, 3), fed([4, 0, 2]), seqDim=0, batchDim=2)
    yield case("MATRIX_DIAG", floats(2, 3))
    yield case("MATRIX_SET_DIAG", floats(2, 3, 4), floats(2, 3))
    yield case("MATRIX_SET_DIAG", floats(4, 3), floats(3))
    yield case("WHERE", np.array([[0, 1], [1, 1]], bool), result=i64)
    yield case("WHERE", ints(3, 4, low=-1, high=2), result=i64)
    yield case("UNIQUE", ints(12, low=0, high=5), result=[i32, i32], idxOutType=type_code(i32))
    yield case("SEGMENT_SUM", floats(5, 2), [0, 0, 1, 2, 2])
    for operand in (list, fed):
        for reduction in ("MAX", "MIN", "PROD", "SUM"):
            yield case(f"UNSORTED_SEGMENT_{reduction}", floats(5, 2), operand([2, 0, -1, 2, 2]), 4)
        yield case("SCATTER_ND", operand([[1, 2], [0, 0], [1, 2]]), floats(3, 2), [2, 3, 2])
        yield case("SPARSE_TO_DENSE", operand([[1, 2], [0, 0], [1, 2]]), [2, 3], floats(3), f32(9))
        yield case("SPARSE_TO_DENSE", operand([1, 3]), [5], f32(2), f32(-1), validateIndices=True)


def ranking():
    yield case("TOPK_V2", floats(2, 3, 20), 5, result=[f32, i32])
    yield case("TOPK_V2", ints(3, 40, dtype=np.int8), 40, result=[np.int8, np.int16])
    # Corners in any order, on a grid on which some overlaps equal the threshold. No box is without area.
    corners = np.concatenate([ints(60, 2, low=0, high=3).array * 2, ints(60, 2, low=0, high=3).array * 2 + 1], 1)
    boxes, scores = fed(corners, f32), floats(60)
    for count, overlap in (5, 0.5), (70, 1 / 3):
        limits = count, f32(overlap), f32(0.1)
        yield case("NON_MAX_SUPPRESSION_V4", boxes, scores, *limits, result=[i32, i32])
        yield case("NON_MAX_SUPPRESSION_V5", boxes, scores, *limits, f32(0.3), result=[i32, f32, i32])


def hashing():
    for keys in [4], [-7, -2, 0, 3, 8], list(range(-8, 8, 2)):
        yield case("HASHTABLE_LOOKUP", fed(range(-9, 10)), keys, weights(len(keys), 2), result=[f32, np.uint8])
    for combiner in range(3):
        ids, indices = fed([1, 3, 0, 1]), fed([[0, 0, 0], [0, 0, 1], [1, 1, 0], [1, 1, 2]])
        operands = ids, indices, [2, 2, 3], floats(4, low=1), weights(4, 3, 2)
        yield case("EMBEDDING_LOOKUP_SPARSE", *operands, combiner=combiner)
    for words in 1, 3, 4, 7, 8, 15:
        yield case("LSH_PROJECTION", weights(3, 9), ints(5, words), floats(5), type=1 + words % 2, result=i32)
    yield case("LSH_PROJECTION", weights(3, 9), ints(5), type=1, result=i32)


FAMILIES = (ranking, hashing, elementwise, linear, spatial, reductions, shapes, slices, indexing)
CASES = {family.__name__: list(family()) for family in FAMILIES}
ALL_CASES = [one for cases in CASES.values() for one in cases]
