"""Android's conformance vectors, with the tolerances of its own harness."""

import numpy as np
import pytest

from tests.support.nnapi import DTYPES, FLOAT, FLOATS, HALF, HALVES, INTS, SCALARS, Refused, examples, run_example

WHOLE_NETWORK = 20  # Operations.


def as_given(example):
    return example


def without_shapes(example):
    """Only the constants have dimensions, and the operations come last to first."""
    operands = [
        operand
        if "value" in operand or "channel_scales" in operand
        else operand | {"dims": [], "actual_dims": operand["dims"]}
        for operand in example["operands"]
    ]
    return example | {"operands": operands, "operations": example["operations"][::-1]}


def with_parameters_as_inputs(example):
    moved = {
        index: operand["value"]
        for index, operand in enumerate(example["operands"])
        if "value" in operand and operand["type"] in (*SCALARS, INTS)
    }
    operands = [
        {key: field for key, field in operand.items() if key != "value" or index not in moved}
        for index, operand in enumerate(example["operands"])
    ]
    return example | {
        "operands": operands,
        "inputs": [*example["inputs"], *moved],
        "input_values": [*example["input_values"], *moved.values()],
    }


def is_close(example, operand, actual, expected):
    difference = np.abs(actual.ravel().astype(float) - np.asarray(expected, DTYPES[operand["type"]]))
    # A whole network's reference has gathered rounding errors of its own, layer after layer.
    slack = 2 if len(example["operations"]) >= WHOLE_NETWORK else 1
    if actual.dtype == np.float32:
        return (difference <= slack * 1e-5 + 5 * 2.0**-23 * np.abs(expected)).all()
    return (difference <= (slack if operand["scale"] and operand["type"] != INTS else 0)).all()


def is_likely(samples, logits):
    frequencies = np.bincount(samples.ravel(), minlength=len(logits)) / samples.size
    return np.abs(frequencies - np.exp(logits) / np.exp(logits).sum()).max() <= 0.025


def has(example, operation):
    return any(each["name"] == operation for each in example["operations"])


def verdict(library, example, variation):
    try:
        results = run_example(library, variation(example))
    except Refused:
        return "refused"
    for index, actual, expected in zip(example["outputs"], results, example["expected"], strict=True):
        operand = example["operands"][index]
        if list(actual.shape) != operand["dims"]:
            return f"wrong shape {actual.shape}"
        if expected is not None and not is_close(example, operand, actual, expected):
            return f"wrong values {actual.ravel()[:8]}"
    if has(example, "RANDOM_MULTINOMIAL") and not is_likely(results[0], example["input_values"][0]):
        return "wrong frequencies"
    return None


@pytest.mark.parametrize("variation", [as_given, without_shapes, with_parameters_as_inputs])
@pytest.mark.parametrize(("version", "count"), [("v1_0", 135), ("v1_1", 57), ("v1_2", 1090)])
def test_every_vector_passes_or_is_refused(nnapi, version, count, variation):
    verdicts = {example["name"]: verdict(nnapi, example, variation) for example in examples(version)}
    assert len(verdicts) == count
    refused = {x["name"]: "refused" for x in examples(version) if has(x, "INSTANCE_NORMALIZATION")}
    assert {name: failure for name, failure in verdicts.items() if failure} == refused


def rounded_to_float16(example, codes):
    """`codes` gives the new type of each float type."""

    def rounded(operand, values):
        return np.float16(values).tolist() if values and operand["type"] in codes else values

    operands = example["operands"]
    return example | {
        "operands": [
            x | {"type": codes.get(x["type"], x["type"])} | ({"value": rounded(x, x["value"])} if "value" in x else {})
            for x in operands
        ],
        "input_values": [
            rounded(operands[index], values)
            for index, values in zip(example["inputs"], example["input_values"], strict=True)
        ],
    }


def test_float16_gives_the_rounded_result_of_float32(nnapi):
    chosen = {
        example["operations"][0]["name"]: example
        for version in ("v1_0", "v1_1", "v1_2")
        for example in examples(version)
        if len(example["operations"]) == 1 and any(x["type"] == FLOATS for x in example["operands"])
    }
    del chosen["INSTANCE_NORMALIZATION"]
    assert len(chosen) == 88
    for name, example in chosen.items():
        halves = run_example(nnapi, rounded_to_float16(example, {FLOAT: HALF, FLOATS: HALVES}))
        floats = run_example(nnapi, rounded_to_float16(example, {FLOAT: FLOAT, FLOATS: FLOATS}))
        for actual, wide in zip(halves, floats, strict=True):
            with np.errstate(over="ignore"):
                np.testing.assert_array_equal(actual, wide.astype(actual.dtype), name)
