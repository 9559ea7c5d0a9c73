"""Tasks for branches and loops."""

from collections.abc import Callable
from itertools import accumulate

from nnc.backends.cpp import Instance, struct
from nnc.backends.kernel import Body, Kernel, Task
from nnc.errors import Unsupported
from nnc.ir import Graph, Node, bodies_of, round_up
from nnc.ops.control import Loop

_HEADER = "model/flow.h"
_CACHE_LINE = 64


def flow_task(node: Node, select: Callable[[Graph], list[Task]]) -> Task:
    """`select` gives the tasks of a body."""
    if isinstance(node.op, Loop):
        kernel, runs = _loop_kernel(node, node.op), node.op.steps or 1
    else:
        geometry = struct("Geometry", inputs=len(node.inputs) - 1, outputs=len(node.outputs))
        kernel, runs = Kernel(Instance("If", _HEADER, (geometry,)), "branch"), 1
    bodies = tuple(Body(body, select(body), runs) for body in bodies_of(node))
    return Task((node,), node.inputs, node.outputs, lambda _: kernel, bodies=bodies)


def _loop_kernel(node: Node, op: Loop) -> Kernel:
    input_bytes, output_bytes = (tuple(x.type.nbytes for x in xs) for xs in (op.body.inputs, op.body.outputs))
    spares = (0, *accumulate(round_up(size, _CACHE_LINE) for size in output_bytes[: op.carried]))
    if max(*spares, *input_bytes[: op.rows.stop], *output_bytes) >= 2**31:
        raise Unsupported(f"layer {node.name!r}: a step of the loop passes on 2 GiB or more", "use smaller shapes")
    geometry = struct(
        "Geometry",
        steps=-1 if op.steps is None else op.steps,
        carried=op.carried,
        scanned=op.scanned,
        inputs=len(input_bytes),
        outputs=len(output_bytes),
        input_bytes=input_bytes[: op.rows.stop] or (0,),
        output_bytes=output_bytes,
        spares=spares,
    )
    method = "loop on a condition" if op.steps is None else f"loop of {op.steps} steps"
    return Kernel(Instance("Loop", _HEADER, (geometry,)), method, scratch_bytes=spares[-1])
