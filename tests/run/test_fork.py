"""A compiled library's instance in a forked child, which has none of its threads."""

import pytest

from tests.support.forking import in_child
from tests.support.toy import assert_toy_outputs, toy_inputs


@pytest.mark.parametrize("runs", [0, 3])
def test_a_child_runs_and_closes_an_instance_with_threads(shared_toy, runs):
    def use():
        for _ in range(runs):
            assert_toy_outputs(session.run(toy_inputs()))
        session.close()
        in_child(lambda: None)  # The library is unloaded, and must have left no handler for forks behind.
        with shared_toy.session(threads=2) as own:
            assert_toy_outputs(own.run(toy_inputs()))

    with shared_toy.session(threads=3) as session:
        session.run(toy_inputs())
        in_child(use)
        assert_toy_outputs(session.run(toy_inputs()))
