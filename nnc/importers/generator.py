"""The generator that an import's random layers draw from. It becomes one more variable of the graph."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Literal

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import Extent, Value, Variable, placeholder
from nnc.ir.generator import GENERATOR
from nnc.ops.random import UINT64, Random

_Step = Callable[[Sequence[Value]], Sequence[Value]]
_Loop = Callable[..., list[Value]]


@dataclass
class Generator:
    value: Value = field(default_factory=lambda: placeholder(GENERATOR, (2,), UINT64))
    draws: int = 0

    @property
    def advanced(self) -> Value:
        return ops.Add(self.value, np.array([0, 1], UINT64), name=GENERATOR)

    @property
    def state(self) -> list[Variable]:
        """Nothing, if no layer drew from it."""
        return [Variable(self.value, self.advanced, np.zeros(2, UINT64))] if self.draws else []


_current: ContextVar[Generator] = ContextVar("generator")


@contextmanager
def drawing(generator: Generator | None = None) -> Iterator[Generator]:
    token = _current.set(generator or Generator())
    try:
        yield _current.get()
    finally:
        _current.reset(token)


def draw(distribution: Literal["uniform", "normal", "bits"], shape: Sequence[Extent], seed: object = None) -> Value:
    """Each draw has a stream of its own, except that layers with the same `seed` attribute share one."""
    if (generator := _current.get(None)) is None:
        raise Unsupported("its result is random, and there is no generator here")
    generator.draws += 1
    own = None if seed is None else int.from_bytes(hashlib.sha256(ascii(seed).encode()).digest()[:8], "little")
    return Random(distribution, tuple(shape), own or generator.draws)(generator.value)


def drawing_at_each_step(run_loop: _Loop) -> _Loop:
    """For `run_loop(step, initial, ...)`. A body that draws carries a generator of its own, which each step advances.

    Otherwise its draws would depend on nothing that changes, and be made once, ahead of the loop.
    """

    class Draws(Exception):
        pass

    @wraps(run_loop)
    def run(step: _Step, initial: Sequence[Value], *more: object, **keywords: object) -> list[Value]:
        count = len(initial)

        def plain(values: Sequence[Value]) -> Sequence[Value]:
            with drawing() as generator:
                results = step(values)
            if generator.draws:
                raise Draws
            return results

        def carrying(values: Sequence[Value]) -> list[Value]:
            with drawing(Generator(values[count])) as generator:
                results = step(values[:count])
            return [*results[:count], generator.advanced, *results[count:]]

        try:
            return run_loop(plain, initial, *more, **keywords)
        except Draws:
            results = run_loop(carrying, [*initial, draw("bits", (2,))], *more, **keywords)
            return [*results[:count], *results[count + 1 :]]

    return run
