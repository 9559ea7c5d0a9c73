"""Rewrites that depend on the width of a vector. The passes know no target, so they cannot make them."""

from math import prod

from nnc import ops
from nnc.backends.cpu.formulas import is_short
from nnc.backends.cpu.layer import Layer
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
        if not wasteful and not (layer.operands and _straddles_pixels(layer, lanes)):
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


def _straddles_pixels(layer: Layer, lanes: int) -> bool:
    """Whether a vector of the core's results can span two rows of the output, which an epilogue's operands cannot."""
    shape = layer.output.shape
    if isinstance(layer.op, ops.Resize):
        return layer.op.axes[-1] != len(shape) - 2
    if isinstance(layer.op, ops.Normalize):
        axes = [axis for axis in layer.op.axes if shape[axis] > 1] or [len(shape)]
        inner = prod(shape[axes[-1] + 1 :])
        run = inner if inner > 1 else prod(shape[axes[0] :])
        return run != prod(shape[-1:]) and shape[-1] % lanes != 0
    return False
