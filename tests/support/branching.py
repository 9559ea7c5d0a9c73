from nnc import ops
from nnc.ir import Graph, placeholder
from nnc.ops.control import If


def branching(name):
    """A graph with a branch, in which all that can be has this name."""
    x, flag, inner = placeholder(name, (4,)), placeholder("flag", (), bool), placeholder(name, (4,))
    bodies = tuple(Graph([inner], {name: op(inner, name=name)}) for op in (ops.Exp, ops.Sin))
    return Graph([x, flag], {name: ops.Softmax(0)(If(bodies)(flag, ops.Tanh(x, name=name), name=name), name=name)})
