"""Apply elementwise work to a kernel's results while they are still in registers."""

from nnc.ir import FLOAT32, Graph, Node, Value
from nnc.ops import Conv, Fused, IntegerConv, MatMul, Normalize, Pointwise, Pool, Resize
from nnc.passes.formulas import formula_of, is_vectorizable, operands_of
from nnc.passes.matching import sole_producer
from nnc.passes.rewrite import replace_node

CORES = (Conv, IntegerConv, Pool, Resize, Normalize, MatMul)


def fuse_epilogues(graph: Graph) -> Graph:
    graph = graph.copy()
    depths: dict[Node | None, int] = {None: 0}
    for node in graph.nodes:
        depths[node] = 1 + max((depths[value.producer] for value in node.inputs), default=0)
    for node in graph.nodes:
        if isinstance(node.op, Pointwise) and (cores := _cores(node)) and is_vectorizable([node]):
            # Of a residual block's two branches, the longer one ends last, when the other's result is ready.
            replace_node(graph, node, _fused(max(reversed(cores), key=depths.__getitem__), node))
    return graph


def _cores(node: Node) -> list[Node]:
    """The producers that could take this node as their epilogue."""
    operands = operands_of([node])
    return [
        core
        for value in operands
        if value.shape == node.output.shape
        and (core := sole_producer(value, *CORES))
        and (value.dtype == FLOAT32 or not isinstance(core.op, MatMul))
        and all(Fused.accepts_operand(other.type, value.type) for other in (*operands, node.output))
    ]


def _fused(core: Node, node: Node) -> Value:
    others = [value for value in operands_of([node]) if value is not core.output]
    return core.rebuilt(*core.inputs, *others, op=Fused(core.op, formula_of([node], [core.output, *others])))
