"""Tasks that append to a cache."""

from collections.abc import Iterator, Mapping
from math import prod

from nnc import ops
from nnc.backends.cpp import Instance, struct
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.kernel import Kernel, Task
from nnc.ir import Graph, Node, Variable
from nnc.targets import InstructionSet


def append_tasks(node: Node, op: ops.Append, isa: InstructionSet, is_in_place: bool) -> Iterator[Task]:
    past, new, *lengths = node.inputs
    leading = past.shape[: op.axis]
    geometry = struct(
        "Geometry",
        batch=prod(leading[:1]),
        lines=prod(leading[1:]),
        row_bytes=prod(past.shape[op.axis + 1 :]) * past.dtype.itemsize,
        has_lengths=bool(lengths),
        is_in_place=is_in_place,
        past=past.shape[op.axis],
        added=new.shape[op.axis],
        extent=op.extent,
        room=node.output.shape[op.axis],
    )
    if lengths:
        check, failure = Instance("LengthsFit", "kernels/cache.h", (geometry,)), f"layer {node.name!r}: {op.problem}"
        yield Task((node,), tuple(lengths), (), lambda _: Kernel(check, "check lengths", failure=failure))
    kernel = Kernel(
        Instance("Append", "kernels/cache.h", (geometry,)),
        "append in place" if is_in_place else "append",
        chunks=chunks_for(1 / isa.lanes, new.size if is_in_place else past.size + new.size),
    )
    inputs = (new, *lengths) if is_in_place else (new, *lengths, past)
    yield Task((node,), inputs, node.outputs, lambda _: kernel, grows=past if is_in_place else None)


def needless_copies(graph: Graph, caches: Mapping[Node, Variable]) -> set[Node]:
    """The nodes that would hand a cache on to the next run, where it lies already."""
    starts = {variable.start for variable in caches.values()}
    roots = zip(graph.roots[len(graph.outputs) :], graph.state, strict=True)
    outputs = {root.producer for root, variable in roots if root.producer and variable.start in starts}
    ends = (variable.end for variable in caches.values())
    return outputs | {end.producer for end in ends if end.producer and outputs.issuperset(end.users)}
