"""Choosing a kernel for every node of a legalised graph."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from nnc import ops
from nnc.backends.copies import COPIES, copy_tasks
from nnc.backends.cpu import ranking, tensors
from nnc.backends.cpu.depthwise import Depthwise
from nnc.backends.cpu.direct import DirectConv
from nnc.backends.cpu.flow import flow_task
from nnc.backends.cpu.fourier import fourier_tasks
from nnc.backends.cpu.recurrent import recurrent_tasks
from nnc.backends.cpu.row_pipelines import fuse_rows
from nnc.backends.cpu.tensors import custom_tasks, pixel_tasks
from nnc.backends.cpu.tied_weights import TiedWeights
from nnc.backends.cpu.walks import copy_kernel, divisor_checks, map_task
from nnc.backends.cpu.window import Pooling, WindowPlan
from nnc.backends.cpu.winograd_variants import winograd_plans
from nnc.backends.kernel import Task
from nnc.backends.layer import Layer
from nnc.ir import Graph, Nested, Node, Op, Output
from nnc.ops.custom import Custom
from nnc.ops.fourier import FFT, InverseRealFFT, RealFFT
from nnc.ops.pixels import ReadPixels
from nnc.targets import InstructionSet

OPTIMISATIONS = {
    "winograd": "compute small convolutions with fewer multiplications, from larger weights",
    "fuse-rows": "run chains of convolutions and pools row by row, so that what lies between stays in the cache",
}

_WINOGRAD_MARGIN = 0.97  # A smaller gain is not worth larger weights and larger errors.
_TASKS: dict[type[Op], Callable[[Layer, Any, InstructionSet], Iterator[Task]]] = {
    ops.ArgReduce: tensors.arg_reduce_tasks,
    ops.Gather: tensors.gather_tasks,
    ops.MatMul: tensors.matmul_tasks,
    ops.Normalize: tensors.normalize_tasks,
    ops.Pad: tensors.pad_tasks,
    ops.Reduce: tensors.reduce_tasks,
    ops.Resize: tensors.resize_tasks,
    ops.Scatter: ranking.scatter_tasks,
    ops.Softmax: tensors.softmax_tasks,
    ops.Suppress: ranking.suppress_tasks,
    ops.TopK: ranking.top_k_tasks,
    Custom: custom_tasks,
    ReadPixels: pixel_tasks,
    **dict.fromkeys((FFT, RealFFT, InverseRealFFT), fourier_tasks),
    **dict.fromkeys((ops.Gru, ops.Lstm, ops.Rnn), recurrent_tasks),
}


def select_tasks(
    graph: Graph,
    isa: InstructionSet,
    optimize: str = "speed",
    disabled: Collection[str] = (),
    nodes: Sequence[Node] | None = None,
) -> list[Task]:
    """Tasks that compute the graph, or only its `nodes`, in an order in which they can run."""
    layers = {
        node: Layer.of(node)
        for node in (graph.nodes if nodes is None else nodes)
        if any(value.size for value in node.outputs)
    }
    winograd = optimize == "speed" and "winograd" not in disabled
    plans = {
        node: _window_plan(layer, isa, winograd)
        for node, layer in layers.items()
        if isinstance(layer.op, ops.Filter | ops.Pool)
    }
    tied = TiedWeights(graph, plans)
    plans |= tied.plans
    # A pipeline keeps its stages' weights together, and so could not share them.
    stages = {node: plan for node, plan in plans.items() if optimize == "memory" or node not in tied.plans}
    pipelines = [] if "fuse-rows" in disabled else fuse_rows(stages, for_memory=optimize == "memory")
    fused: dict[Node, Task] = {node: task for task in (each.task() for each in pipelines) for node in task.nodes}

    tasks: list[Task] = []
    for node, layer in layers.items():
        if node in fused:
            tasks += [fused[node]] if node is fused[node].nodes[-1] else []
        elif node in plans:
            tasks.append(plans[node].task())
        elif tied.packs_table_of(layer):
            tasks += tied.gather_tasks(layer)
        elif isinstance(node.op, Nested):
            tasks.append(flow_task(node, lambda body: select_tasks(body, isa, optimize, disabled)))
        elif isinstance(node.op, ops.Pointwise):
            tasks += [*divisor_checks(node), map_task(node, node.op, node.inputs, isa)]
        elif isinstance(node.op, (*COPIES, Output)):
            tasks += copy_tasks(node, copy_kernel)
        else:
            tasks += _TASKS[type(layer.op)](layer, layer.op, isa)
    return tasks


def _window_plan(layer: Layer, isa: InstructionSet, winograd: bool) -> WindowPlan:
    if not isinstance(layer.op, ops.Filter):
        return Pooling(layer, isa)
    if layer.is_depthwise:
        return Depthwise(layer, isa)
    direct = DirectConv(layer, isa)
    plans = winograd_plans(layer, isa) if winograd and isinstance(layer.op, ops.Conv) else ()
    best = min(plans, key=lambda plan: plan.cycles, default=None)
    return best if best and best.cycles < _WINOGRAD_MARGIN * direct.cycles else direct
