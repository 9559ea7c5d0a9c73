"""A few damaged files of each kind. `python -m tests.damage` tries thousands."""

import pytest

from tests.damage.subjects import FROM_CORPUS, SUBJECTS
from tests.damage.trials import SOUND_ENDINGS, UNDAMAGED, run_trials
from tests.support.environment import package, shared

_SLOW_TO_START = {"onnx-operator", "artifact", "saved-model", "keras-file", "graph-def", "graph-def-text"}


def check(subjects, count):
    outcomes = list(run_trials((subject, seed) for subject in subjects for seed in (UNDAMAGED, *range(count))))
    assert [outcome for outcome in outcomes if outcome.seed == UNDAMAGED and outcome.ending != "accepted"] == []
    assert [outcome for outcome in outcomes if outcome.ending not in SOUND_ENDINGS] == []
    assert {outcome.ending for outcome in outcomes} == set(SOUND_ENDINGS)


def test_damaged_files_are_refused_or_compile():
    check([name for name in SUBJECTS if name not in {*_SLOW_TO_START, *FROM_CORPUS}], count=4)


@pytest.mark.slow
def test_damaged_files_of_every_kind_are_refused_or_compile():
    shared("corpus")
    package("tensorflow", "tensorflow")
    check(SUBJECTS, count=20)
