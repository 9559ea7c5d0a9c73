from itertools import groupby

from benchmarks.timing import against_fastest, time_rounds


def test_ratios_are_paired_by_round_against_the_fastest_peer():
    # The machine slows down from round to round. The ratio of the medians would be 3.
    standing = against_fastest([1, 2, 10], {"slow": [9, 18, 90], "fast": [2, 6, 15]})
    assert (standing.peer, standing.ratio, standing.quartiles) == ("fast", 2, (1.75, 2.5))


def test_engines_are_interleaved_and_take_turns_to_go_first():
    calls = []
    seconds = time_rounds({name: lambda name=name: calls.append(name) for name in "abc"}, rounds=2)
    assert "".join(name for name, _ in groupby(calls)) == "abcbca"
    assert {name: len(times) for name, times in seconds.items()} == {"a": 2, "b": 2, "c": 2}
