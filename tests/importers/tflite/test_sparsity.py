import numpy as np
import pytest

from nnc.errors import InvalidModel
from tests.importers.tflite.writer import Writer, assert_same, table, weights

INDEX_TYPES = {"Int32Vector": 1, "Uint16Vector": 2, "Uint8Vector": 3}


def dense(extent):
    return table("DimensionMetadata", denseSize=extent)


def compressed(starts, indices, vector="Int32Vector"):
    return table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=INDEX_TYPES[vector],
        arraySegments=table(vector, values=starts),
        arrayIndicesType=INDEX_TYPES[vector],
        arrayIndices=table(vector, values=indices),
    )


def sparse_model(count, order, levels, blocked_axes=None):
    """Expands `count` stored values to a 4x6 matrix."""
    writer = Writer()
    sparsity = table("SparsityParameters", traversalOrder=order, blockMap=blocked_axes, dimMetadata=levels)
    writer.graph.outputs = [writer.tensor(np.float32, (4, 6))]
    writer.operator("DENSIFY", [writer.constant(weights(count), (4, 6), sparsity=sparsity)], writer.graph.outputs)
    return writer


SPARSE = {
    "rows": sparse_model(4, [0, 1], [dense(4), compressed([0, 2, 2, 3, 4], [0, 5, 3, 1])]),
    "columns": sparse_model(3, [1, 0], [dense(6), compressed([0, 1, 1, 1, 2, 2, 3], [3, 0, 2], "Uint8Vector")]),
    "both compressed": sparse_model(
        3, [0, 1], [compressed([0, 2], [1, 3]), compressed([0, 2, 3], [0, 4, 5], "Uint16Vector")]
    ),
    "blocks": sparse_model(18, [0, 1, 2, 3], [dense(2), compressed([0, 1, 3], [1, 0, 1]), dense(2), dense(3)], [0, 1]),
    "blocks in one axis": sparse_model(6, [0, 1, 2], [dense(4), compressed([0, 1, 1, 1, 2], [1, 0]), dense(3)], [1]),
}


@pytest.mark.parametrize("writer", SPARSE.values(), ids=SPARSE)
def test_sparse_weights_match_litert(writer, tmp_path):
    assert_same(writer.run(tmp_path), writer.run_litert())


INCONSISTENT = {
    "index": sparse_model(1, [0, 1], [dense(4), compressed([0, 1, 1, 1, 1], [6])]),
    "value count": sparse_model(2, [0, 1], [dense(4), compressed([0, 1, 1, 1, 1], [0])]),
    "falling starts": sparse_model(1, [0, 1], [dense(4), compressed([0, 1, 0, 1, 1], [0])]),
    "extent": sparse_model(1, [0, 1], [dense(3), compressed([0, 1, 1, 1], [0])]),
    "order": sparse_model(24, [0, 0], [dense(4), dense(6)]),
    "block size": sparse_model(24, [0, 1, 2], [dense(4), dense(1), dense(4)], [1]),
}


@pytest.mark.parametrize("writer", INCONSISTENT.values(), ids=INCONSISTENT)
def test_an_inconsistent_description_is_an_error(writer, tmp_path):
    with pytest.raises(InvalidModel, match="sparse weights"):
        writer.load(tmp_path)


def test_sparse_weights_may_be_quantized(tmp_path):
    writer = Writer()
    levels = [dense(2), compressed([0, 1, 3], [2, 0, 1])]
    scales = table("QuantizationParameters", scale=[0.5, 2.0], zeroPoint=[0, 0])
    sparsity = table("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    sparse = writer.constant(np.int8([7, -3, 5]), (2, 3), sparsity=sparsity, quantization=scales)
    expanded, writer.graph.outputs = writer.tensor(np.int8, (2, 3), quantization=scales), [writer.tensor(np.float32)]
    writer.operator("DENSIFY", [sparse], [expanded])
    writer.operator("DEQUANTIZE", [expanded], writer.graph.outputs)
    assert writer.run(tmp_path)[0].tolist() == [[0, 0, 3.5], [-6, 10, 0]]
