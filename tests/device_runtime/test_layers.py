"""The recurrent layers and the lookups in bare TFLite files, against LiteRT, over several calls."""

from functools import partial

import numpy as np
import pytest

from tests.device_runtime.layer_cases import hybrid_layers, lookups, lstm_layers, plain_layers
from tests.importers.tflite.test_recurrent import (
    BATCH,
    FEATURES,
    UNITS,
    Scaled,
    State,
    assert_matches_litert,
    bytes_of,
    flat,
    lstm_operands,
    model,
    rnn_operands,
    small,
    svdf_operands,
)
from tests.importers.tflite.writer import fed, floats, weights
from tests.support.nnfw import Refused, Session


@pytest.mark.parametrize("cases", [plain_layers, lstm_layers, lookups])
def test_matches_litert(nnfw, tmp_path, cases):
    for writer in cases():
        assert_matches_litert(writer, tmp_path, start=partial(Session, nnfw))


def test_weights_may_have_8_bits(nnfw, tmp_path):
    """LiteRT also rounds the activations to 8 bits, and the runtime does not."""
    for writer in hybrid_layers():
        assert_matches_litert(writer, tmp_path, atol=0.01, start=partial(Session, nnfw))


def lstm_with(position, operand, **options):
    operands = [floats(BATCH, FEATURES), *flat(lstm_operands(peepholes=True))]
    operands[position] = operand
    return model("LSTM", *operands, **options)


@pytest.mark.parametrize(
    ("writer", "cause"),
    [
        (lstm_with(0, bytes_of(floats(BATCH, FEATURES))), "only in float32, but the input 't0' is int8"),
        (lstm_with(0, floats(BATCH, FEATURES), kernelType=1), "not the basic one"),
        (lstm_with(0, floats(BATCH + 1, FEATURES)), r"the state 't16' has the shape \[2, 6\], not \[3, 6\]"),
        (lstm_with(1, None), "belongs with operands that are omitted"),
        (lstm_with(2, Scaled(np.ones((UNITS, FEATURES), np.int16), 1)), "weights 't2' is int16"),
        (lstm_with(6, small(UNITS, UNITS + 1)), "recurrent weights 't6' has the shape"),
        (lstm_with(11, None), "peephole cannot be omitted"),
        (lstm_with(19, None), "the state cannot be omitted"),
        (model("RNN", floats(BATCH, FEATURES), *rnn_operands(), fusedActivationFunction=5), "the activation 5"),
        (model("RNN", floats(BATCH, FEATURES), *rnn_operands()[:3], State((BATCH, 1))), "the state"),
        (model("SVDF", *svdf_operands(1), rank=4), "cannot have the rank 4"),
        (model("EMBEDDING_LOOKUP", fed([0, 4]), weights(4, 2)), "has no row 4"),
        (model("HASHTABLE_LOOKUP", fed([0]), fed([2, 1]), weights(2), results=[np.float32, np.uint8]), "must ascend"),
        (model("LSH_PROJECTION", weights(1, 33), fed([1]), results=[np.int32], type=1), "up to 32 bits"),
        (model("LSH_PROJECTION", weights(5, 7), floats(10**9, 0), results=[np.int32], type=1), "rows .* are empty"),
    ],
)
def test_refusals_name_the_cause(nnfw, tmp_path, writer, cause):
    with pytest.raises(Refused, match=cause):
        Session(nnfw, writer.save(tmp_path)).run(writer.arrays)
