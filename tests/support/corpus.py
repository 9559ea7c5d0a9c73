"""The cases of the test data, checked against the results that their own frameworks recorded."""

import numpy as np
import pytest

from benchmarks.corpus import Case, find_cases
from tests.support.environment import TEST_DATA, package, shared

CORPUS = {case.name: case for case in find_cases(TEST_DATA / "corpus")}
FAULTS = {case.name: case for case in find_cases(TEST_DATA / "cases", "faults/*")}


def names(group=None):
    return [name for name, case in CORPUS.items() if group in (None, case.group)]


def needs_tensorflow(name):
    is_keras = name in FAULTS and FAULTS[name].model.suffix in (".h5", ".keras")
    return is_keras or name.startswith(("tensorflow/", "pitfalls/tf_"))


def in_tiers(quick, names):
    """Without the data, the quick ones remain, and skip with the reason."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in sorted({*quick, *names})]


class Recording(Case):
    def __init__(self, name):
        super().__init__(shared(f"{'cases' if name.startswith('faults/') else 'corpus'}/{name}"))

    def load(self):
        if needs_tensorflow(self.name):
            package("tensorflow", "'.[tensorflow]'")
        return super().load()

    def check(self, engine):
        """Returns the outputs of each step."""
        results = [engine.run(inputs) for inputs, _ in self.steps]
        for outputs, (_, expected) in zip(results, self.steps, strict=True):
            for got, wanted, atol in zip(outputs, expected, self.description["atol"], strict=True):
                assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
                is_near = np.isclose(got.astype(float), wanted, rtol=0, atol=atol, equal_nan=True)
                assert np.mean(~is_near) <= (self.description.get("max_mismatch_fraction") or 0)
        return results
