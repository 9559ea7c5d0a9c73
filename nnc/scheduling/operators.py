"""A profile's operators, and finding them again in a graph that was imported or optimised in another way."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nnc import ops
from nnc.backends.layer import Layer
from nnc.ir import Node, most

_log = logging.getLogger(__name__)


class OperatorTime(NamedTuple):
    layer: str
    operator: str
    cpu: float
    opencl: float | None  # None: it is not to run there.


class OperatorSize(NamedTuple):
    """By these an operator is found in a graph that was optimised in another way, as by the device runtime."""

    elements: int  # Of its first result, at the largest sizes.
    multiply_adds: int  # Of a float convolution, and otherwise 0.

    @staticmethod
    def of(node: Node) -> OperatorSize:
        layer, elements = Layer.of(node), most(node.outputs[0].size)
        if not isinstance(layer.op, ops.Conv):
            return OperatorSize(elements, 0)
        return OperatorSize(elements, node.flops // 2)


class Entry(NamedTuple):
    layer: str
    operator: str
    size: OperatorSize

    @property
    def family(self) -> str:
        """A pass may or may not turn a product with constant weights into a convolution."""
        return "Conv" if self.operator == "MatMul" else self.operator


def is_same_model(measured: Sequence[Entry], wanted: Sequence[Entry], source: str, own_source: str) -> bool:
    """Other files, as after training again, must have all the same convolutions; unknown ones, half of the work."""
    if source and source == own_source:
        return True
    if _outline(measured) != _outline(wanted):
        return False
    has_products = all(any(x.size.multiply_adds for x in entries) for entries in (measured, wanted))
    one, other = _work(measured, has_products), _work(wanted, has_products)
    if source and own_source:
        return has_products and one == other
    return 2 * (one & other).total() >= max(one.total(), other.total())


def _outline(entries: Sequence[Entry]) -> tuple[list[OperatorSize], list[int]]:
    """What optimisations leave alone: the outputs, and how many layers are products of floats and of integers."""
    counts = [len({x.layer for x in entries if x.family == family}) for family in ("Conv", "IntegerConv")]
    return [x.size for x in entries if x.operator == "Output"], counts


def _work(entries: Sequence[Entry], has_products: bool) -> Counter[OperatorSize]:
    """That of the float convolutions, by their size. Without any, each size of result counts once."""
    if not has_products:
        return Counter({x.size._replace(multiply_adds=0): x.size.elements for x in entries if x.operator != "Output"})
    sizes = Counter(x.size for x in entries if x.size.multiply_adds)
    return Counter({size: count * size.multiply_adds for size, count in sizes.items()})


def matched_times(
    measured: Sequence[Entry], times: Sequence[OperatorTime], wanted: Sequence[Entry]
) -> tuple[OperatorTime, ...]:
    """An operator without a match goes at the pace of its kind, and one of a new kind counts as free."""
    keys: list[Callable[[Entry], object]] = [
        lambda x: x,
        lambda x: (x.operator, x.size),
        lambda x: (x.layer, x.family),
    ]
    sources: dict[int, list[int]] = {}
    left = dict(enumerate(measured))
    for key in keys:
        waiting: defaultdict[object, deque[int]] = defaultdict(deque)
        for number, entry in left.items():
            waiting[key(entry)].append(number)
        for k, entry in enumerate(wanted):
            if k not in sources and (found := waiting[key(entry)]):
                sources[k] = [found[0]]
                del left[found.popleft()]
    if missing := len(wanted) - len(sources):
        message = "the profile lacks %d of %d operators, as this compile optimises the model; their times are estimates"
        _log.warning(message, missing, len(wanted))

    def time(k: int, entry: Entry) -> OperatorTime:
        like = sources.get(k) or [n for n, x in enumerate(measured) if x.operator == entry.operator]
        elements, products = zip(entry.size, *(measured[n].size for n in like), strict=True)
        own, *others = products if all(products) else elements
        share = own / max(sum(others), 1)
        gpu = [seconds for n in like if (seconds := times[n].opencl) is not None]
        opencl = share * sum(gpu) if len(gpu) == len(like) else None
        return OperatorTime(entry.layer, entry.operator, share * sum(times[n].cpu for n in like), opencl)

    return tuple(time(k, entry) for k, entry in enumerate(wanted))
