"""Bare TFLite files of the recurrent layers and the lookups."""

from itertools import product

import numpy as np

from tests.importers.tflite.test_recurrent import (
    BATCH,
    FEATURES,
    RELU,
    RELU6,
    TANH,
    UNITS,
    by_gate,
    flat,
    lstm_operands,
    model,
    quantized,
    rnn_operands,
    sequence,
    small,
    svdf_operands,
)
from tests.importers.tflite.writer import fed, floats, ints, weights

f32, i32, u8 = np.float32, np.int32, np.uint8
AUXILIARY = None, "backward", "both"


def plain_layers():
    for activation in 0, RELU6, TANH:
        yield model("RNN", floats(BATCH, FEATURES), *rnn_operands(), fusedActivationFunction=activation)
    for major in False, True:
        yield model("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(major), *rnn_operands(), timeMajor=major)
    for (major, merged), auxiliary in product([(False, False), (True, True), (False, True)], AUXILIARY):
        extra = [
            auxiliary and sequence(major),
            *(small(n, FEATURES) if auxiliary == "both" else None for n in (UNITS, 4)),
        ]
        operands = sequence(major), *rnn_operands(), *rnn_operands(4), *extra
        yield model(
            "BIDIRECTIONAL_SEQUENCE_RNN", *operands, results=[f32] * (2 - merged), timeMajor=major, mergeOutputs=merged
        )
    for rank, memory, activation in (1, 2, 0), (2, 3, RELU), (3, 1, TANH):
        yield model("SVDF", *svdf_operands(rank, memory=memory), rank=rank, fusedActivationFunction=activation)


def lstm_layers():
    for k, features in enumerate(product((False, True), repeat=4)):
        operands = flat(lstm_operands(*features))
        options = {"fusedActivationFunction": TANH if k else RELU, "cellClip": k % 3 * 0.2, "projClip": k % 5 * 0.4}
        yield model("LSTM", floats(BATCH, FEATURES), *operands, **options)
        yield model("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(k > 9), *operands, timeMajor=k > 9, **options)
    for (major, merged), auxiliary in product([(False, False), (True, True)], AUXILIARY):
        (forward, first, _), (backward, second, _) = (
            lstm_operands(peepholes=True, projects=True),
            lstm_operands(projects=True),
        )
        extra = (
            auxiliary and sequence(major),
            *(by_gate(UNITS, FEATURES, count=8) if auxiliary == "both" else [None] * 8),
        )
        operands = sequence(major), *forward, *backward, *first, *second, *extra
        options = {"timeMajor": major, "mergeOutputs": merged, "fusedActivationFunction": TANH}
        yield model("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, results=[f32] * (2 - merged), **options)


def hybrid_layers():
    options = {"fusedActivationFunction": TANH}
    yield model("RNN", floats(BATCH, FEATURES, low=-1, high=1), *rnn_operands(stored=quantized), **options)
    yield model("SVDF", *svdf_operands(2, quantized), rank=2, **options)
    yield model(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(False), *flat(lstm_operands(True, True, stored=quantized)), **options
    )


def lookups():
    rows = fed([2, 0, 2, 3])
    yield model("EMBEDDING_LOOKUP", rows, weights(4, 3, 2))
    yield model("EMBEDDING_LOOKUP", rows, quantized(weights(4, 5)))
    yield model("HASHTABLE_LOOKUP", fed([7, 1, -5, 90, 8]), [-5, 0, 7, 8], weights(4, 2), results=[f32, u8])
    # The hash takes another path after 7, 16, 32, 64 and 128 bytes, of which the seed is 4.
    for size in 1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 200:
        yield model("LSH_PROJECTION", weights(4, 8), ints(3, size, dtype=np.int8), weights(3), results=[i32], type=2)
    yield model("LSH_PROJECTION", weights(5, 7), ints(4, 2), results=[i32], type=1)


def every_case():
    return *plain_layers(), *lstm_layers(), *hybrid_layers(), *lookups()
