"""Damaged vectors get a result or a code. With sanitized libraries in NNC_TEST_RUNTIME, this also finds overruns."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.support.nnapi import DTYPES, SCALARS, Refused, Result, examples, run_example

ROUNDS = 300
INTEGERS = (0, 1, -1, 2, 3, 5, -4, 255, 1 << 16, 1 << 30, 2**31 - 1, -(2**31))
REALS = (0, -1, 0.5, 3, 1e-30, 1e30, -1e30, math.inf, math.nan)


def damaged(example, choose):
    operands = [dict(operand) for operand in example["operands"]]
    values = dict(zip(example["inputs"], example["input_values"], strict=True))
    for index in example["outputs"]:
        operands[index]["dims"] = []
    sources = [k for k, operand in enumerate(operands) if "value" in operand or values.get(k)]
    old, new = choose.choice(operands[choose.choice(sources)]["dims"] or [1]), choose.randrange(1, 9)
    # Changing one extent wherever it occurs tends to keep the model valid.
    everywhere = sources if choose.random() < 0.3 else []
    for index in {*everywhere, *choose.sample(sources, min(len(sources), choose.randint(1, 2)))}:
        operand, harm = (
            operands[index],
            "extent" if everywhere else choose.choice(["value"] * 5 + ["extent", "rank", "omit"]),
        )
        dims, data = operand["dims"], np.array(operand.get("value", values.get(index)), DTYPES[operand["type"]])
        if harm == "value":
            data[choose.randrange(data.size)] = np.array(
                choose.choice(REALS if data.dtype.kind == "f" else INTEGERS)
            ).astype(data.dtype)
        elif harm == "extent":
            operand["dims"] = [new if extent == old else extent for extent in dims]
        elif harm == "rank" and operand["type"] not in SCALARS:
            operand["dims"] = choose.choice([dims[1:] or dims, [1, *dims], [*dims, 2]])
        kept = None if harm == "omit" else np.resize(data, math.prod(operand["dims"]))
        (values if index in values else operand)[index if index in values else "value"] = kept
    return example | {"operands": operands, "input_values": list(values.values())}


@pytest.mark.slow
def test_damaged_vectors_run_or_are_refused(nnapi, monkeypatch):
    monkeypatch.setenv("NNC_LOG_LEVEL", "0")
    by_operation, choose = defaultdict(list), random.Random(0)
    for example in (x for version in ("v1_0", "v1_1", "v1_2") for x in examples(version) if len(x["operations"]) == 1):
        by_operation[example["operations"][0]["name"]].append(example)
    for name, choices in by_operation.items():
        outcomes = Counter()
        for _ in range(ROUNDS):
            try:
                run_example(nnapi, damaged(choose.choice(choices), choose))
                outcomes[Result.OK] += 1
            except Refused as refusal:
                outcomes[refusal.status] += 1
        assert outcomes.keys().isdisjoint({Result.NULL, Result.BAD_STATE}), name
        assert outcomes[Result.OK] < ROUNDS, name
        assert outcomes[Result.OK] > 0 or name == "INSTANCE_NORMALIZATION", name
