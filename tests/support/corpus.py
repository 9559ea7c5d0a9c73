"""The corpus's cases, with the results that their own frameworks recorded."""

import json

import numpy as np
import pytest

import nnc
from tests.support.environment import TEST_DATA, package, shared

NAMES = sorted("/".join(path.parts[-3:-1]) for path in TEST_DATA.glob("corpus/*/*/case.json"))


def needs_tensorflow(name):
    return name.startswith(("tensorflow/", "pitfalls/tf_"))


def description(name):
    return json.loads((shared(f"corpus/{name}") / "case.json").read_text())


def is_advanced(name):
    return bool(set(json.loads((TEST_DATA / "corpus" / name / "case.json").read_text())["needs"]) - {"fp16"})


def in_tiers(quick, names):
    """Without the data, the quick ones remain, and skip with the reason."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in sorted({*quick, *names})]


class Recording:
    def __init__(self, name):
        self.name, self.folder = name, shared(f"corpus/{name}")
        self.case = description(name)
        self.model = self.folder / self.case["model"]
        count = self.case.get("steps", 1)
        with np.load(self.folder / "io.npz") as file:
            stacks = {key: array if count > 1 else array[None] for key, array in file.items()}

        def arrays(side, step):
            return [stacks[f"{side}_{k}"][step] for k in range(sum(key.startswith(side) for key in stacks))]

        self.steps = [(arrays("input", step), arrays("output", step)) for step in range(count)]

    def load(self):
        if needs_tensorflow(self.name):
            package("tensorflow", "'.[tensorflow]'")
        boundary = {key: self.case[key] for key in ("input_shapes", "constants", "inputs", "outputs")}
        return nnc.load(self.model, weights=self.case["weights"] and self.folder / self.case["weights"], **boundary)

    def check(self, engine):
        """Returns the outputs of each step."""
        results = [engine.run(inputs) for inputs, _ in self.steps]
        for outputs, (_, expected) in zip(results, self.steps, strict=True):
            for got, wanted, atol in zip(outputs, expected, self.case["atol"], strict=True):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
                is_near = np.isclose(got.astype(float), wanted, rtol=0, atol=atol, equal_nan=True)
                assert np.mean(~is_near) <= self.case.get("max_mismatch_fraction", 0)
        return results
