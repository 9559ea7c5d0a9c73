"""Tasks that walk tensors at strides: elementwise formulas and copies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from nnc import ops
from nnc.backends.cpp import Instance, Struct, element_type, struct
from nnc.backends.cpu.formulas import as_formula, instructions, scalar_formula, typed_formula
from nnc.backends.cpu.tiling import claims_for, divide_up
from nnc.backends.kernel import Embedding, Kernel, Pitches, Task
from nnc.ir import Node, Shape, Value
from nnc.targets import InstructionSet

_BLOCK_ELEMENTS = 2048
_TRANSPOSE_SIDE = 64  # A square of this side stays in the first-level cache.


class Access(NamedTuple):
    """Where a walk finds each of its indices in one tensor, in elements."""

    strides: Shape
    start: int = 0

    @staticmethod
    def of(value: Value, pitch: Pitches, shape: Shape | None = None) -> "Access":
        """`value` in its own order, or broadcast to `shape`."""
        own = [pitch(value) * prod(value.shape[axis + 1 : -1]) for axis in range(value.rank - 1)] + [1]
        strides = tuple(stride if extent > 1 else 0 for stride, extent in zip(own, value.shape, strict=False))
        return Access((0,) * (0 if shape is None else len(shape) - value.rank) + strides)


# Gives the kernel that walks a shape for a node, from the output's access and the source's.
Copier = Callable[[Node, Shape, tuple[Access, Access]], Kernel]


def merged_axes(shape: Shape, accesses: Sequence[Access]) -> list[tuple[int, Shape]]:
    """As few axes as the strides allow: each one's extent, and its stride in each access."""
    axes: list[tuple[int, Shape]] = []
    for extent, strides in zip(shape, zip(*(access.strides for access in accesses), strict=True), strict=True):
        if axes and axes[-1][1] == tuple(stride * extent for stride in strides):
            axes[-1] = (axes[-1][0] * extent, strides)
        elif extent > 1:
            axes.append((extent, strides))
    return axes


def walk_geometry(shape: Shape, accesses: Sequence[Access], unit_columns: bool = False) -> Struct:
    """The geometry of cpp_runtime/kernels/walk.h. The output comes first."""
    axes = merged_axes(shape, accesses)
    unit_axis = (1, (1,) * len(accesses))
    if not axes or (unit_columns and not {*axes[-1][1]} <= {0, 1}):
        axes.append(unit_axis)

    # A transpose takes its rows from the axis along which the input is contiguous.
    crossing = [axis for axis in axes[:-1] if axis[1][-1] == 1 and axes[-1][1][-1] not in (0, 1)]
    if crossing:
        axes.insert(-1, axes.pop(axes.index(crossing[0])))
    axes = [unit_axis] * (2 - len(axes)) + axes
    columns = min(axes[-1][0], _TRANSPOSE_SIDE if crossing and axes[-2][0] >= 8 else _BLOCK_ELEMENTS)
    rows = (
        divide_up(_BLOCK_ELEMENTS // columns, _TRANSPOSE_SIDE) * _TRANSPOSE_SIDE
        if crossing
        else _BLOCK_ELEMENTS // columns
    )
    return struct(
        "Geometry",
        rank=len(axes),
        shape=tuple(extent for extent, _ in axes),
        strides=tuple(zip(*(strides for _, strides in axes), strict=True)),
        starts=tuple(access.start for access in accesses),
        block_rows=min(rows, axes[-2][0]),
        block_columns=columns,
    )


def map_task(node: Node, op: ops.Pointwise, inputs: Sequence[Value], isa: InstructionSet) -> Task:
    output, formula, dtypes = node.output, as_formula(op, len(inputs)), [x.dtype for x in inputs]
    vectorised = formula.fits_vectors(dtypes)

    def kernel(pitch: Pitches) -> Kernel:
        accesses = [Access.of(x, pitch, output.shape) for x in (output, *inputs)]
        geometry = walk_geometry(output.shape, accesses, unit_columns=vectorised)
        if vectorised:
            type_ = Instance("Map", "kernels/map.h", (geometry, typed_formula(formula, dtypes)))
        else:
            types = map(element_type, (output.dtype, *dtypes))
            type_ = Instance("ScalarMap", "kernels/map.h", (geometry, scalar_formula(formula, dtypes), *types))
        cycles = output.size / (isa.lanes if vectorised else 1) * (instructions(formula) / 2 + 2 * len(accesses))
        return Kernel(type_, ", ".join(step.op.kind.lower() for step in formula.steps), claims=claims_for(cycles))

    overwritable = tuple(x for x in inputs if x.type == output.type)
    return Task((node,), tuple(inputs), (output,), kernel, True, overwritable)


def _copy_kernel(node: Node, shape: Shape, accesses: tuple[Access, Access]) -> Kernel:
    arguments = (walk_geometry(shape, accesses), element_type(node.output.dtype))
    method = "transpose" if isinstance(node.op, ops.Transpose) else "copy"
    return Kernel(Instance("Copy", "kernels/copy.h", arguments), method, claims=claims_for(prod(shape) / 2))


def without_starts(kernel: Kernel) -> tuple[Kernel, int, int]:
    """The kernel, for a call that moves its input's and its output's address on by these many elements.

    The parts of a wide concatenation, or the rows that an unrolled loop slices, then share one instantiation.
    """
    if kernel.type.template != "Copy":
        return kernel, 0, 0
    geometry, element = kernel.type.arguments
    assert isinstance(geometry, Struct)
    constants: dict[str, Any] = dict(geometry.constants)
    output, source = constants["starts"]
    arguments = (struct(geometry.role, **constants | {"starts": (0, 0)}), element)
    return replace(kernel, type=replace(kernel.type, arguments=arguments)), source, output


def copy_tasks(node: Node, copier: Copier = _copy_kernel) -> Iterator[Task]:
    """For a Transpose, Slice, Broadcast, Concat, Reshape or Output."""
    op, x, y = node.op, node.inputs[0], node.output
    if isinstance(op, ops.Concat):
        start = 0
        for part in node.inputs:
            ranges = [range(start, start + n) if axis == op.axis else range(n) for axis, n in enumerate(part.shape)]
            yield _region_copy(node, copier, part, y, ranges, into_whole=True)
            start += part.shape[op.axis]
    elif isinstance(op, ops.Slice):
        yield _region_copy(node, copier, y, x, op.ranges, into_whole=False)
    elif isinstance(op, ops.Transpose):
        order = op.permutation
        yield _copy(
            node,
            copier,
            x,
            y.shape,
            lambda p: (Access.of(y, p), Access(tuple(Access.of(x, p).strides[k] for k in order))),
        )
    elif isinstance(op, ops.Reshape):
        yield _copy(
            node, copier, x, (x.size,), lambda _: (Access((1,)), Access((1,))), Embedding(y, x), accepts_pitch=False
        )
    else:
        embedding = Embedding(x, y) if x.shape == y.shape else None
        yield _copy(node, copier, x, y.shape, lambda p: (Access.of(y, p), Access.of(x, p, y.shape)), embedding)


def _region_copy(
    node: Node, copier: Copier, part: Value, whole: Value, ranges: Sequence[range], into_whole: bool
) -> Task:
    def region(pitch: Pitches) -> Access:
        axes = list(zip(ranges, Access.of(whole, pitch).strides, strict=True))
        return Access(tuple(r.step * stride for r, stride in axes), sum(r.start * stride for r, stride in axes))

    def accesses(pitch: Pitches) -> tuple[Access, Access]:
        return (region(pitch), Access.of(part, pitch)) if into_whole else (Access.of(part, pitch), region(pitch))

    embedding = None
    cut = [axis for axis, indices in enumerate(ranges) if indices != range(whole.shape[axis])]
    if all(indices.step == 1 for indices in ranges):
        contiguous = prod(part.shape[: max(cut, default=0)]) == 1
        if contiguous or cut == [whole.rank - 1]:
            embedding = Embedding(part, whole, region(lambda value: value.shape[-1]).start, contiguous)
    return _copy(node, copier, part if into_whole else whole, part.shape, accesses, embedding)


def _copy(
    node: Node,
    copier: Copier,
    source: Value,
    shape: Shape,
    accesses: Callable[[Pitches], tuple[Access, Access]],
    embedding: Embedding | None = None,
    accepts_pitch: bool = True,
) -> Task:
    def kernel(pitch: Pitches) -> Kernel:
        return copier(node, shape, accesses(pitch))

    return Task((node,), (source,), (node.output,), kernel, accepts_pitch, embedding=embedding)
