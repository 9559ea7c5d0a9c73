"""The strategy for whole models."""

from dataclasses import dataclass, replace
from functools import cached_property

import hypothesis
import numpy as np
from hypothesis import strategies as st

from tests.random_graphs.builder import Builder, Unfit, require
from tests.random_graphs.data import KINDS, LONG_SUMS, ORDINARY, WHOLE
from tests.random_graphs.layers import (
    control,
    elementwise,
    idioms,
    long_sums,
    quantized,
    reductions,
    shaping,
    sized,
    spatial,
)
from tests.random_graphs.tensors import ancestry, make_model, nodes_of

# The layers that may follow each kind of tensor, and their odds.
_ON_ANY_FLOATS = {
    **{elementwise.activation: 6, elementwise.affine: 5, elementwise.arithmetic: 5, elementwise.function: 2},
    **{elementwise.step: 1, elementwise.select: 1, elementwise.compare: 1, elementwise.cast: 1, quantized.quantize: 1},
    **{shaping.move: 9, reductions.reduce: 2, reductions.softmax: 1, reductions.normalize: 2, reductions.rank: 1},
    **{reductions.matmul: 1, spatial.batch_norm: 2, control.branch: 1, control.loop: 1},
    **{idioms.two_moves: 2, idioms.spelled_norm: 1},
}
_ON_IMAGES = _ON_ANY_FLOATS | {
    **{spatial.conv: 7, spatial.dense_conv: 5, spatial.separable: 2, spatial.residual: 2, spatial.gate: 1},
    **{spatial.conv_transpose: 2, spatial.pool: 5, spatial.resize: 3, shaping.concat: 2},
    **{idioms.padded_window: 2, idioms.cropped_conv: 1, idioms.scaled_conv: 2, idioms.subsampled: 1},
    **{idioms.resampled_and_mixed: 2, idioms.branches: 1, idioms.classifier: 1, idioms.counted: 5},
}
_ON_ROWS = _ON_ANY_FLOATS | {
    **{reductions.matmul: 6, reductions.gemm: 3, reductions.attention: 1, reductions.running_sum: 1},
}
_ON_SEQUENCES = _ON_ROWS | {
    spatial.conv: 5,
    spatial.pool: 2,
    spatial.resize: 1,
    spatial.conv_transpose: 1,
    control.recurrent: 2,
}
_ON_QUANTIZED = {
    **{quantized.conv: 5, quantized.depthwise: 2, quantized.matmul: 2, quantized.binary: 3},
    **{quantized.through_float: 5, quantized.on_one_grid: 2, quantized.dequantize: 1, reductions.rank: 1},
}
_ON_EXACT_TYPES = {shaping.move: 4, elementwise.cast: 2, elementwise.to_float: 2, reductions.reduce: 1}
_ON_INTEGERS = _ON_EXACT_TYPES | {
    **{elementwise.integer_arithmetic: 8, elementwise.compare: 1, elementwise.select: 1},
    **{reductions.rank: 1, reductions.matmul: 1, reductions.running_sum: 1},
}
_ON_BOOLS = _ON_EXACT_TYPES | {elementwise.logic: 6}
_ON_DOUBLES = _ON_EXACT_TYPES | {elementwise.arithmetic: 3, elementwise.affine: 2, reductions.matmul: 1}
# In turn. Ordinary data also stands for quantized models, and for the other types.
_DATA = [*KINDS, *[ORDINARY] * 5, *(kind for kind in KINDS if kind not in (ORDINARY, LONG_SUMS))]
_SIZED_DATA = [*[ORDINARY] * 6, WHOLE]
# With free sizes, these follow any tensor that is not quantized.
_ON_SIZED = {sized.shape_arithmetic: 7, sized.counted: 3, sized.cached: 1}


@dataclass(frozen=True)
class Case:
    """The model that computes `outputs`, with the tensors of `cuts` as further inputs."""

    outputs: tuple
    layers: tuple  # The results of whole layers, at which the model may be cut.
    data: str
    cuts: frozenset = frozenset()
    seed: int | None = None
    free_sizes: tuple = ()

    @cached_property
    def tensors(self):
        return ancestry([*self.outputs, *self.state.values()], self.cuts)

    @cached_property
    def state(self):
        """The inputs that an instance keeps, each with its next value."""
        return {x: x.next for x in ancestry(self.outputs, self.cuts) if x.next}

    @cached_property
    def sizes(self):
        return [size for size in self.free_sizes if any(size.name in x.dimensions for x in self.inputs)]

    @cached_property
    def inputs(self):
        return [x for x in self.tensors if x in self.cuts or not (x.node or x.is_constant)]

    @cached_property
    def nodes(self):
        return nodes_of(x for x in self.tensors if x not in self.cuts)

    @property
    def model(self):
        leaves = [*self.inputs, *(x for x in self.tensors if x.is_constant)]
        return make_model(self.nodes, leaves, [y.info for y in (*self.outputs, *self.state.values())])


def _pick_layer(b, x):
    tables = [_layers_for(x)]
    if b.runs > 1:
        b.follow(x)
        tables += [_ON_SIZED] * (not x.grid and x.dtype != np.float16 and b.one_in(3))
    return b.pick(*(layer for layer, odds in tables[-1].items() for _ in range(odds)))


def _layers_for(x):
    if x.grid:
        return _ON_QUANTIZED
    if x.dtype == np.float32:
        return _ON_IMAGES if x.rank in (4, 5) else _ON_SEQUENCES if x.rank == 3 else _ON_ROWS
    if x.dtype.kind == "f":  # Runtimes may compute float16 in float32, so it gets no arithmetic.
        return _ON_DOUBLES if x.dtype == np.float64 else {elementwise.to_float: 2, shaping.transpose: 1}
    return _ON_BOOLS if x.dtype.kind == "b" else _ON_INTEGERS


def _first_input(b):
    def extents(count, *sizes):
        return [b.pick(*sizes) for _ in range(count)]

    def image():
        return b.pick(1, 1, 1, 2), spatial.channels(b), *extents(2, 6, 1, 2, 3, 4, 5, 7, 8, 9, 13)

    def wide_image():
        return 1, b.pick(16, 8, 32, 19), *extents(2, 12, 8, 15, 22)

    def any_shape():
        return extents(b.between(0, 4), 3, 1, 2, 4, 5, 7, 17)

    shapes = [
        *[image] * 4,
        wide_image,
        lambda: (b.pick(1, 2), b.pick(1, 3, 4), *extents(3, 3, 1, 4, 6)),
        lambda: (b.pick(1, 2, 5), spatial.channels(b), b.pick(8, 1, 5, 16, 33, 70)),
        lambda: (b.pick(1, 3, 16, 50), b.pick(10, 1, 7, 64, 129)),
        any_shape,
    ]
    if b.data == LONG_SUMS:
        return long_sums.long_sum(b)
    if b.data != ORDINARY and b.one_in(3):
        return spatial.dense_conv(b, b.input(b.sample(wide_image())))
    kind = (
        b.pick("float", "float", "other", *["quantized"] * 2 * (not b.rounds_weights))
        if b.data == ORDINARY
        else "float"
    )
    if kind == "other":
        return b.input(b.array(any_shape(), b.pick(*elementwise.INTEGERS, np.int32, np.int64, bool, np.float64)))
    shape = b.pick(*shapes)()
    if kind == "quantized":
        return quantized.quantized_input(b, shape)
    if len(shape) == 4 and b.one_in(2):  # As in a model that came from TensorFlow.
        return b.apply("Transpose", b.input(np.moveaxis(b.sample(shape), 1, -1).copy()), perm=[0, 3, 1, 2])
    return b.input(b.sample(shape))


def _is_telling(y):
    """A result that is the same everywhere, or seldom finite, hides the faults before it."""
    finite = y.value[np.isfinite(y.value)]
    return 4 * finite.size >= y.size > 0 and (y.size < 4 or (finite != finite[0]).any())


@st.composite
def cases(draw, data, rounds_weights=False, sized_as=None):
    """`sized_as` frees the sizes, and ends every name, so that several such models can be one library."""
    b = Builder(draw, rounds_weights, sized_as or "")
    # Rounded weights move every value, so the tolerances hold only for the tensor as a whole.
    b.data = data = ORDINARY if rounds_weights else data
    try:
        b.results.append(sized.first_input(b) if sized_as else _first_input(b))
    except Unfit:
        hypothesis.reject()
    wanted = b.pick(1, 2, 2, 3, 3, 3, 4, 4, 5, 8)
    for _ in range(3 * wanted):
        x, known = b.pick(*b.results) if b.one_in(5) else b.results[-1], list(b.results)
        try:
            y = _pick_layer(b, x)(b, x)
            require(_is_telling(y))
            b.results.append(y)
        except Unfit:
            b.results = known
        if len(b.results) > wanted:
            break
    computed = [y for y in b.results if y.node]
    hypothesis.assume(computed)
    read = {x for y in ancestry(computed) for x in y.operands}
    outputs = [y for y in ancestry(computed) if y.node and (y not in read or b.one_in(12))]
    return Case(tuple(outputs), tuple(computed), data, free_sizes=tuple(b.sizes))


def draw_case(seed, rounds_weights=False, is_sized=False):
    """One run of Hypothesis for each model: a long run would mostly vary a few models, and each costs a compile."""
    found, kinds = [], _SIZED_DATA if is_sized else _DATA

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2,  # The first is always the simplest.
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        deadline=None,
        database=None,
    )
    @hypothesis.given(cases(kinds[seed % len(kinds)], rounds_weights, f"_{seed}" if is_sized else None))
    def collect(case):
        found.append(case)

    collect()
    return replace(found[-1], seed=seed)
