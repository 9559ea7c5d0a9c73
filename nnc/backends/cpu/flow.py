"""Tasks for branches and loops."""

from collections.abc import Callable
from itertools import accumulate

from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import LINE_FLOATS
from nnc.backends.kernel import Body, Kernel, Task
from nnc.errors import Unsupported
from nnc.ir import Graph, Node, bodies_of, most, round_up
from nnc.ops.control import Loop


def flow_task(node: Node, select: Callable[[Graph], list[Task]]) -> Task:
    """`select` gives the tasks of a body."""
    if isinstance(node.op, Loop):
        kernel, runs = _loop_kernel(node, node.op), 1 if node.op.steps is None else most(node.op.steps)
    else:
        geometry = struct("Geometry", inputs=len(node.inputs) - 1, outputs=len(node.outputs))
        kernel, runs = Kernel(Instance("If", "model/flow.h", (geometry,)), "branch"), 1
    bodies = tuple(Body(body, select(body), runs) for body in bodies_of(node))
    return Task((node,), node.inputs, node.outputs, lambda _: kernel, bodies=bodies)


def _loop_kernel(node: Node, op: Loop) -> Kernel:
    input_bytes, output_bytes = (
        tuple(x.size * x.dtype.itemsize for x in values) for values in (op.body.inputs, op.body.outputs)
    )
    spares = (0, *accumulate(round_up(most(size), 4 * LINE_FLOATS) for size in output_bytes[: op.carried]))
    if max(map(most, (*spares, *input_bytes[: op.rows.stop], *output_bytes))) >= 2**31:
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
    return Kernel(Instance("Loop", "model/flow.h", (geometry,)), method, scratch_bytes=spares[-1])
