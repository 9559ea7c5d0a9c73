"""The one driver behind every pass: apply small rules until none of them fires."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from nnc.ir import Graph, Node, Op, Value, topological_order
from nnc.ops import Reshape, Transpose

# An operator class matches all of its instances; an instance, such as `Mul`, matches only itself.
Pattern = type[Op] | Op
Replacement = Value | Sequence[Value] | None


@dataclass(frozen=True)
class Rule:
    """`build` returns what replaces the node's results, or None to decline. It changes nothing itself.

    The replacement must not read the results that it replaces.
    """

    patterns: tuple[Pattern, ...]
    build: Callable[[Node], Replacement]


def matches(op: Op, patterns: Sequence[Pattern]) -> bool:
    return any(isinstance(op, pattern) if isinstance(pattern, type) else op == pattern for pattern in patterns)


def rewrite(*patterns: Pattern) -> Callable[[Callable[[Node], Replacement]], Rule]:
    return lambda build: Rule(patterns, build)


def apply_rules(graph: Graph, rules: Sequence[Rule]) -> Graph:
    """A rewritten copy of `graph`. Earlier rules take precedence at a node."""

    @cache
    def rules_for(op: Op) -> list[Rule]:
        return [rule for rule in rules if matches(op, rule.patterns)]

    graph = graph.copy()
    changed = True
    while changed:
        changed = False
        pending = graph.nodes[::-1]
        while pending:
            node = pending.pop()
            for rule in rules_for(node.op) if node in graph else ():
                if (replacement := rule.build(node)) is not None:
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
    _bequeath(topological_order(node.outputs, known=graph.__contains__), added, results[0].producer)
    return added


def _bequeath(removed: Sequence[Node], added: Sequence[Node], last: Node | None) -> None:
    """A removed node's layers pass to its namesake, or else to what now gives the result.

    Importers name the moves around a layer after it, so their going says nothing about that layer.
    """
    namesakes = {node.name: node for node in sorted(added, key=lambda node: not _is_move(node))}
    for node in removed:
        own = () if node.name in namesakes or _is_move(node) else (node.name,)
        if heir := namesakes.get(node.name, last):
            heir.absorbed = tuple(dict.fromkeys((*heir.absorbed, *node.absorbed, *own)))


def _is_move(node: Node) -> bool:
    return isinstance(node.op, Reshape | Transpose)
