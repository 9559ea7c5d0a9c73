"""The one driver behind every pass: apply small rules until none of them fires."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from types import ModuleType

from nnc.errors import Unsupported
from nnc.ir import Graph, Node, Op, Undecided, Value, is_sized, topological_order
from nnc.ops import Reshape, Transpose
from nnc.passes.matching import SHARED, Captures, Kind, OpPattern, is_kind

Replacement = Value | Sequence[Value] | None


@dataclass(frozen=True)
class Declined:
    """A rule's answer where it nearly applied. `reason` is for the user."""

    reason: str


class Rule:
    """`function` is tried on each node of one of the kinds, and on each way in which a node fits one of the patterns.

    It takes the node, and by name any of the captures and `op`, the node's operator. It returns what replaces the
    node's results, or else None or `Declined`, and changes nothing itself. The replacement must not read those results.
    """

    def __init__(self, patterns: Sequence[Kind | OpPattern], function: Callable[..., Replacement | Declined]) -> None:
        self._patterns = [each for each in patterns if isinstance(each, OpPattern)]
        self.kinds = [kind for each in patterns for kind in (each.kinds if isinstance(each, OpPattern) else [each])]
        assert len(self._patterns) in (0, len(patterns)), "a rule takes kinds or patterns, not both"
        self.function, self._parameters = function, tuple(inspect.signature(function).parameters)[1:]

    def build(self, node: Node, is_required: bool = False) -> Replacement:
        for found in self._matches(node):
            result = None if SHARED in found else self._call(node, found, is_required)
            if result is not None and not isinstance(result, Declined):
                return result
        return None

    def explain(self, node: Node) -> str | None:
        """Why the rule declines `node`, if it nearly applies."""
        for found in self._matches(node) if is_kind(node.op, *self.kinds) else ():
            if isinstance(result := self._call(node, found), Declined):
                return result.reason
            if result is not None and SHARED in found:
                return f"the result of {found[SHARED].name!r} is also needed elsewhere"
        return None

    def _matches(self, node: Node) -> Iterable[Captures]:
        found = {"op": node.op}
        if not self._patterns:
            return [found]
        return (way for pattern in self._patterns for way in pattern.match(node.outputs[0], found))

    def _call(self, node: Node, found: Captures, is_required: bool = False) -> Replacement | Declined:
        try:
            return self.function(node, **{name: found[name] for name in self._parameters if name in found})
        except Unsupported as error:
            if not isinstance(error, Undecided) and not is_sized(*(x.shape for x in (*node.inputs, *node.outputs))):
                raise
            if not is_required:  # A rule fires only on what holds at all sizes.
                return Declined(error.message)
            layer = f"layer {node.name!r}: "
            raise Unsupported(layer + error.message.removeprefix(layer), error.hint) from None


def rewrite(*patterns: Kind | OpPattern) -> Callable[[Callable[..., Replacement | Declined]], Rule]:
    return lambda function: Rule(patterns, function)


def rules_of(*modules: ModuleType) -> list[Rule]:
    """Those that the modules define, in order."""
    found = ((module.__name__, each) for module in modules for each in vars(module).values())
    return [each for name, each in found if isinstance(each, Rule) and each.function.__module__ == name]


def apply_rules(graph: Graph, rules: Sequence[Rule], are_required: bool = False) -> Graph:
    """A rewritten copy of `graph`. Earlier rules take precedence at a node.

    A rule whose result would not hold at all sizes declines, or refuses the model if the rules `are_required`.
    """

    @cache
    def rules_for(op: Op) -> list[Rule]:
        return [rule for rule in rules if is_kind(op, *rule.kinds)]

    graph = graph.copy()
    changed = True
    while changed:
        changed = False
        pending = graph.nodes[::-1]
        while pending:
            node = pending.pop()
            for rule in rules_for(node.op) if node in graph else ():
                if (replacement := rule.build(node, are_required)) is not None:
                    pending.extend(reversed(replace_node(graph, node, replacement)))
                    changed = True
                    break
    return graph


def replace_node(graph: Graph, node: Node, replacement: Value | Sequence[Value]) -> list[Node]:
    """Returns the nodes that this added. What is unnamed takes the names of what it replaces."""
    added, results = [], [replacement] if isinstance(replacement, Value) else replacement
    for old, new in zip(node.outputs, results, strict=True):
        assert new.type == old.type, f"a rewrite turned {old.type} into {new.type} at {node}"
        new.name = new.name or old.name
        if old.users:
            added += graph.replace(old, new)
    for new_node in added:
        new_node.name = new_node.name or node.name
    _record_absorbed(topological_order(node.outputs, known=graph.__contains__), added, results[0].producer)
    return added


def _record_absorbed(removed: Sequence[Node], added: Sequence[Node], last: Node | None) -> None:
    """A removed node's layers pass to the new node of its name, or else to what now gives the result.

    Importers name the moves around a layer after it, so their going says nothing about that layer.
    """
    by_name = {node.name: node for node in sorted(added, key=lambda node: not _is_move(node))}
    for node in removed:
        own = () if node.name in by_name or _is_move(node) else (node.name,)
        if successor := by_name.get(node.name, last):
            successor.absorbed = tuple(dict.fromkeys((*successor.absorbed, *node.absorbed, *own)))


def _is_move(node: Node) -> bool:
    return isinstance(node.op, Reshape | Transpose)
