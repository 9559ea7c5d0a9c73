import itertools
import operator
import random

import pytest

from nnc.ir import Dim, Size, Undecided, at_sizes, least, maximum, minimum, most
from nnc.ir.dims import arithmetic, bounds
from nnc.ops import Span, Window

H, N, K = Size("h", 32, 640, 32), Size("n", 0, 9), Size("k", 3, 27, 8)
h, n, k = H.extent, N.extent, K.extent


def random_extent(rng, depth):
    """As an extent, and as a function of the sizes."""
    if depth == 0:
        leaf = rng.choice([H, N, K, N, K, rng.randint(-9, 9)])
        return (leaf.extent, lambda at: at[leaf]) if isinstance(leaf, Size) else (leaf, lambda at: leaf)
    (a, f), (b, g) = random_extent(rng, depth - 1), random_extent(rng, rng.randrange(depth))
    build, meaning = rng.choice(
        [(op, op) for op in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)]
        + [(minimum, min), (maximum, max)]
    )
    if build in (operator.floordiv, operator.mod) and least(b) <= 0 <= most(b):
        b, g = 6, lambda at: 6
    return build(a, b), lambda at: meaning(f(at), g(at))


@pytest.mark.parametrize("enumerates", [True, False])
def test_arithmetic_and_bounds_agree_with_integers(enumerates, monkeypatch):
    if not enumerates:
        for module in arithmetic, bounds:
            monkeypatch.setattr(module, "MOST_ENUMERATED", 0)
        monkeypatch.setattr(bounds, "_shared_bounds", bounds._shared_bounds.__wrapped__)
    rng = random.Random(enumerates)
    points = [dict(zip((H, N, K), each, strict=True)) for each in itertools.product(H.values, N.values, K.values)]
    for _ in range(120):
        extent, meaning = random_extent(rng, 3)
        values = list(map(meaning, points))
        assert [at_sizes(extent, at) for at in points[::37]] == values[::37]
        assert least(extent) <= min(values) and max(values) <= most(extent)
        if enumerates:
            assert (least(extent), most(extent)) == (min(values), max(values))
            assert isinstance(extent, Dim) == (len(set(values)) > 1)


def test_what_is_equal_at_all_sizes_is_equal():
    assert (h + 2 - 3) // 2 + 1 == h // 2 and h // 32 * 32 == h and k % 8 == 3
    assert ((n + 1) // 2 + 1) // 2 == (n + 3) // 4
    assert n // 2 + (n + 1) // 2 == n and hash(n // 2 + (n + 1) // 2) == hash(n)
    assert (h * n * 6 + h * 3) // (2 * n + 1) == 3 * h
    assert n // 2 * 2 != n


def test_repeated_halving_stays_short():
    extent = Size("w", 9, 800).extent
    for _ in range(5):
        (extent,) = Window.of([3], [2]).same_padded([extent]).positions([extent])
    assert str(extent) == "((w + 31)//32)"


def test_text_is_in_the_sizes_themselves():
    assert list(map(str, (h, h // 2, k, (k + 5) // 8, h * n - 1, (n + 1) // 2, minimum(n, 4)))) == [
        *("h", "h/2", "k", "(k + 5)/8", "h*n - 1", "((n + 1)//2)", "min(4, n)")
    ]


@pytest.mark.parametrize("question", [lambda: n < 4, lambda: bool(n), lambda: range(n), lambda: n / 2, lambda: n * 0.5])
def test_what_the_bounds_leave_open_is_refused(question):
    assert h > 31 and h and not n > 9
    with pytest.raises(Undecided, match=r"depends on n=0\.\.9") as caught:
        question()
    assert "--size n=N" in caught.value.hint


def test_a_span_is_python_s_slice_at_every_size():
    ends = [None, -12, -3, 2, n - 4]
    for start, stop, step in itertools.product(ends, ends, (1, 3, -2)):
        span = Span.of(slice(start, stop, step), n)
        assert span.is_within(n)
        for size in N.values:
            bounds = at_sizes((start, stop), {N: size})
            assert range(size)[at_sizes(span, {N: size}).slice] == range(size)[slice(*bounds, step)]
