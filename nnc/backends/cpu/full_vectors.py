"""Rewrites that depend on the width of a vector. The passes know no target, so they cannot make them."""

from math import prod

from nnc import ops
from nnc.backends.cpu.formulas import is_short
from nnc.backends.layer import Layer
from nnc.ir import Graph, Node, Value
from nnc.passes.control import inside_bodies
from nnc.passes.rewrite import apply_rules, rewrite


def fill_vectors(graph: Graph, lanes: int) -> Graph:
    @rewrite(ops.Fused)
    def detach_epilogue(node: Node) -> Value | None:
        """On its own a formula runs over whole vectors, wherever pixels end."""
        layer = Layer.of(node)
        assert layer.epilogue
        wasteful = 2 * prod(layer.output.shape[-1:]) <= lanes and not is_short(layer.epilogue)
        if not wasteful and not layer.straddles_rows(lanes):
            return None
        return layer.epilogue(node.rebuilt(*layer.inputs, op=layer.op), *layer.operands)

    @rewrite(ops.Softmax)
    def turn_short_lines(node: Node) -> Value | None:
        """softmax(x, last axis) == softmax(x.T, first axis).T, which has a line in every lane."""
        (x,), op = node.inputs, node.op
        assert isinstance(op, ops.Softmax)
        extent = x.shape[op.axis]
        if prod(x.shape[op.axis + 1 :]) > 1 or 2 * extent > lanes or x.size < lanes * extent:
            return None
        turned = ops.Softmax(0, op.log)(ops.transpose(ops.reshape(x, (-1, extent)), (1, 0)))
        return ops.reshape(ops.transpose(turned, (1, 0)), x.shape)

    graph = inside_bodies(graph, lambda body: fill_vectors(body, lanes))
    return apply_rules(graph, [detach_epilogue, turn_short_lines])
