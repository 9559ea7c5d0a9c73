"""The sequencing pass: tasks become calls on described tensors, between marks of their lifetimes."""

from collections.abc import Collection, Iterator
from collections.abc import Sequence as List

import numpy as np

from nnc import ops
from nnc.backends.kernel import Task
from nnc.ir import Array, Graph, Node, TensorType, Value
from nnc.sequence.arena import plan_arena
from nnc.sequence.model import (
    Action,
    CallFunction,
    CreateTemp,
    DestroyTemp,
    Sequence,
    Storage,
    Tensor,
    Transpose,
    Weights,
    aligned,
)
from nnc.sequence.placement import Placement

OPTIMISATIONS = {
    "in-place": "place reshapes, slices, concatenated parts and outputs so that they need no copy",
    "overwrite": "write an elementwise result, or a sum with a residual, over an operand that is no longer needed",
}


def sequence_graph(graph: Graph, tasks: List[Task], disabled: Collection[str] = ()) -> Sequence:
    placement = Placement(graph, tasks, in_place="in-place" not in disabled)
    overwrites = {} if "overwrite" in disabled else _overwrites(placement)
    sequencer = _Sequencer(graph, placement, overwrites)
    actions = tuple(_with_lifetimes([sequencer.call(task) for task in placement.tasks]))
    inputs, outputs = (tuple(map(sequencer.tensor, values)) for values in (graph.inputs, graph.outputs))
    scratches = [action.scratch for action in actions if isinstance(action, CallFunction) and action.scratch]
    tensors = (*sequencer.tensors.values(), *scratches)
    return Sequence(inputs, outputs, tensors, actions, plan_arena(actions), sequencer.weights())


def _overwrites(placement: Placement) -> dict[Value, Value]:
    """The owners of memory that take over another's, each with the first owner of that memory.

    The output must be first written by the task, and the operand last read by it, and only element for element.
    """
    last_use = {placement.place(x).owner: task for task in placement.tasks for x in (*task.inputs, *task.outputs)}
    written: set[Value] = set()
    taken: dict[Value, Value] = {}

    for task in placement.tasks:
        heir = placement.sole_owner(task.outputs[0]) if task.overwritable else None
        for operand in task.overwritable if heir and heir not in written else ():
            owner = placement.sole_owner(operand)
            read_otherwise = any(x is not operand and placement.place(x).owner is owner for x in task.inputs)
            if heir and owner and last_use[owner] is task and not read_otherwise:
                taken[heir] = taken.get(owner, owner)
                break
        written.update(placement.place(x).owner for x in task.outputs)
    return taken


class _Sequencer:
    def __init__(self, graph: Graph, placement: Placement, overwrites: dict[Value, Value]) -> None:
        self.tensors: dict[Value, Tensor] = {}
        self._placement = placement
        self._overwrites = overwrites
        self._storage = dict.fromkeys(graph.inputs, Storage.INPUT) | dict.fromkeys(graph.outputs, Storage.PERSISTENT)
        self._counted: set[Node] = set()
        self._parts: list[tuple[int, Array]] = []
        self._constants: dict[Tensor, int] = {}
        self._size = 0

    def call(self, task: Task) -> CallFunction:
        kernel = task.kernel(lambda value: self._placement.place(value).pitch)
        inputs, outputs = tuple(map(self.tensor, task.inputs)), tuple(map(self.tensor, task.outputs))
        parameters = None if kernel.parameters is None else self._store(kernel.parameters)
        scratch_type = TensorType((aligned(kernel.scratch_bytes) // 4,), np.dtype(np.float32))
        scratch = Tensor("scratch", scratch_type, Storage.TEMPORARY) if kernel.scratch_bytes else None
        flops = sum(node.flops for node in task.nodes if node not in self._counted)
        self._counted.update(task.nodes)
        action = Transpose if isinstance(task.nodes[0].op, ops.Transpose) else CallFunction
        return action(
            kernel, inputs, outputs, parameters, scratch, tuple(dict.fromkeys(node.name for node in task.nodes)), flops
        )

    def tensor(self, value: Value) -> Tensor:
        if value not in self.tensors:
            self.tensors[value] = self._describe(value)
        return self.tensors[value]

    def weights(self) -> Weights:
        return Weights(tuple(self._parts), self._constants, self._size)

    def _describe(self, value: Value) -> Tensor:
        owner, offset, pitch = self._placement.place(value)
        owner = self._overwrites.get(owner, owner)
        if owner is not value:
            base, dense = self.tensor(owner), value.shape[-1:] in ((), (pitch,))
            return Tensor(
                value.name,
                value.type,
                base.storage,
                base.space,
                base,
                offset * value.dtype.itemsize,
                None if dense else pitch,
            )
        if value.data is None:
            return Tensor(value.name, value.type, self._storage.get(value, Storage.TEMPORARY))
        tensor = Tensor(value.name, value.type, Storage.CONSTANT)
        self._constants[tensor] = self._store(value.data)
        return tensor

    def _store(self, array: Array) -> int:
        """In the order of use, so that prefetching past one layer's weights starts on the next one's."""
        offset = self._size
        self._parts.append((offset, np.ascontiguousarray(array)))
        self._size += aligned(array.nbytes)
        return offset


def _with_lifetimes(calls: List[CallFunction]) -> Iterator[Action]:
    def temporaries(call: CallFunction) -> list[Tensor]:
        return list(dict.fromkeys(tensor.owner for tensor in call.tensors if tensor.storage is Storage.TEMPORARY))

    first_use = {tensor: call for call in reversed(calls) for tensor in temporaries(call)}
    last_use = {tensor: call for call in calls for tensor in temporaries(call)}
    for call in calls:
        yield from (CreateTemp(tensor) for tensor in temporaries(call) if first_use[tensor] is call)
        yield call
        yield from (DestroyTemp(tensor) for tensor in temporaries(call) if last_use[tensor] is call)
