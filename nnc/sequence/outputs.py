"""Outputs whose size the data decides. The caller's buffer may be too small, which shows only in mid-run."""

from collections.abc import Sequence
from dataclasses import replace

from nnc.backends.cpp import Instance, struct
from nnc.backends.kernel import Kernel, Task
from nnc.ir import Graph, sizes_in
from nnc.sequence.placement import Placement


def place_values(graph: Graph, tasks: Sequence[Task], in_place: bool) -> Placement:
    """With a check of those buffers after the last count, before which nothing is written to them."""
    counts = graph.counts
    counted = {y: k for k, y in enumerate(graph.outputs) if not counts.keys().isdisjoint(sizes_in(y.shape))}
    if not counted:
        return Placement(graph, tasks, in_place)
    slots = tuple(len(graph.sizes) + len(counts) + k for k in counted.values())
    geometry = struct("Geometry", slots=slots, elements=tuple(y.size for y in counted))
    kernel = Kernel(Instance("Room", "kernels/sizes.h", (geometry,)), "room", failure="an output is too small")
    known = 1 + max(k for k, task in enumerate(tasks) if not set(task.nodes).isdisjoint(graph.count_nodes))
    check = Task(tasks[known - 1].nodes, (), (), lambda _: kernel)
    early, tasks = tasks[:known], [*tasks[:known], check, *tasks[known:]]
    placement = Placement(graph, tasks, in_place)
    if written := {placement.place(y).owner for task in early for y in task.outputs} & counted.keys():
        copied = [replace(task, view=None) if task.view and task.view.whole in written else task for task in tasks]
        placement = Placement(graph, copied, in_place)
    return placement
