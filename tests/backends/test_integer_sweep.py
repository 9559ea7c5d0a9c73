"""Every integer kernel on edge shapes and extreme values. Each instruction set must give the interpreter's bits."""

from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.backends.cpu.depthwise import Depthwise
from nnc.backends.cpu.row_pipelines import RowPipeline
from nnc.backends.cpu.window import Pooling
from nnc.backends.cpu.winograd import winograd_plans
from nnc.backends.layer import Layer
from nnc.ir import FLOAT32, INT32, Graph, is_sized, placeholder
from tests.support.kernel_runner import Case, run_cases
from tests.support.random_layers import Shapes, Sized, direct_plan, run_time_cases
from tests.support.toolchains import (
    DOT_PLATFORMS,
    KERNEL_PLATFORMS,
    MAIN_PLATFORMS,
    WINOGRAD_PLATFORMS,
    builds,
    integer_toolchain,
)

INT8, UINT8 = ops.BYTES
TABLE = np.random.default_rng(0).integers(256, size=256, dtype=np.uint8)
# Kernel, strides and outputs.
WINOGRADS = [
    ((3, 3), (1, 1), (4, 4)),
    ((3, 3), (1, 1), (2, 5)),
    ((3, 3), (1, 1), (3, 2)),
    ((7, 1), (1, 1), (2, 1)),
    ((1, 5), (1, 1), (1, 4)),
    ((3, 5), (2, 2), (4, 2)),
]


def formula(arity, *steps):
    def argument(x):
        return x if isinstance(x, int) else ops.Literal.of(x)

    return ops.Formula(arity, tuple(ops.Step(op, tuple(map(argument, arguments))) for op, *arguments in steps))


def requantized(dtype):
    """Of sums and multipliers, with an odd zero point."""
    return formula(2, (ops.Requantize(), 0, 1, dtype.type(101)))


def residual(dtype):
    """Of sums, multipliers and bytes of the other kind."""
    return formula(
        3,
        (ops.Requantize(), 0, 1, np.int8(-3)),
        (ops.Max, 3, np.int8(-100)),
        (ops.Cast(INT32), 4),
        (ops.Cast(INT32), 2),
        (ops.Mul, 6, np.int32(3)),
        (ops.Sub, 5, 7),
        (ops.Requantize(), 8, np.float32(0.5), dtype.type(7)),  # Every other result is a tie.
    )


def looked_up(dtype):
    return formula(2, (ops.Requantize(), 0, 1, np.int8(0)), (ops.Lookup.of(TABLE.view(dtype)), 2))


class IntegerShapes(Shapes):
    """Types and epilogues are compile-time, so the cases with a run-time geometry all have the same."""

    def __init__(self, isa, seed):
        super().__init__(isa, seed)
        self.dtype, self.finish, self.winograds = INT8, requantized, WINOGRADS

    def integers(self, low, high, *shape):
        """Some arrays hold only the two extremes, which is where a product could saturate."""
        if self.rng.random() < 0.3:
            return self.rng.choice([low, high], shape, p=self.pick((0.1, 0.9), (0.9, 0.1)))
        return self.rng.integers(low, high + 1, shape)

    def bytes(self, dtype, *shape):
        return self.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape).astype(dtype)

    def sample(self, value):
        if value.dtype in ops.BYTES:
            return self.bytes(value.dtype, *value.shape)
        if value.dtype == INT32:
            return (self.rng.integers(-(2**31), 2**31, value.shape) >> self.rng.integers(31, size=value.shape)).astype(
                INT32
            )
        special = self.rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e9, -1e7, 0.25, 0.75, -1.25], value.shape)
        return np.where(self.rng.random(value.shape) < 0.3, special, 40 * self.array(*value.shape)).astype(FLOAT32)

    def fused(self, op, *inputs, spread=1.0, per_pixel=False):
        """`spread` is about how large the sums are."""
        sums = op(*inputs)
        if self.finish is None:
            return sums
        epilogue = self.finish(self.dtype)
        multipliers = (
            self.rng.uniform(10, 100, (*sums.shape[:-1], 1) if per_pixel else sums.shape[-1]) / spread
        ).astype(FLOAT32)
        others = [
            self.tensor(*sums.shape, dtype=UINT8 if self.dtype == INT8 else INT8) for _ in range(epilogue.arity - 2)
        ]
        return ops.Fused(op, epilogue)(*inputs, multipliers, *others)

    def convolve(self, x, window, outputs, groups=1):
        shape = outputs, *window.kernel, x.shape[-1] // groups
        weights, weight_zero = self.pick(
            (self.integers(-127, 127, *shape).astype(INT8), 0),
            (self.integers(-64, 64, *shape).astype(INT8), 0),
            (self.integers(*self.pick((-65, 64), (-64, 65)), *shape).astype(INT8), 0),  # These can saturate pmaddubsw.
            (self.bytes(UINT8, *shape), self.pick(128, 0, 255, 97)),
            (self.integers(-255, 255, *shape).astype(np.int16), 0),
        )
        spread = 5000 * weights[0].size ** 0.5
        bias = (spread * self.array(outputs)).astype(INT32)
        op = ops.IntegerConv(window, groups, int(self.bytes(x.dtype)), weight_zero)
        return self.fused(op, x, weights, bias, spread=spread)

    def winograd(self):
        kernel, strides, outputs = self.pick(*self.winograds)
        while True:
            self.inputs = []
            window = ops.Window.of(kernel, strides, pads=self.rng.integers(self.pick(1, 4, 4), size=(2, 2)))
            y = self.convolve(self.image(self.pick(self.channels(), self.channels(), 256)), window, self.channels())
            isa = replace(self.isa, cache_bytes=self.pick(16, 512) * 1024)
            for plan in winograd_plans(Layer.of(y.producer), isa):
                if (plan.down.outputs, plan.across.outputs) == outputs:
                    return y, plan.task()

    def pool(self):
        x, window = self.image(), self.window()
        if self.rng.random() < 0.5:
            return ops.MaxPool(window)(x), None
        op = ops.SumPool(window, int(self.bytes(x.dtype)))
        return self.fused(op, x, spread=300, per_pixel=self.rng.random() < 0.5 and not is_sized(x.shape)), None

    def extremes(self):
        x = self.tensor(self.upto(3), self.pick(self.channels(), self.upto(20), 1500), self.pick(1, self.channels()))
        return ops.ArgReduce(1, self.pick("max", "min"), self.pick(False, True))(x), None

    def pipeline(self):
        x = self.convolve(self.image(), self.window(), self.channels() + 1)
        y = self.convolve(x, self.window(), x.shape[-1], x.shape[-1])
        z = ops.MaxPool(self.window())(y)
        result = self.convolve(z, self.window(), self.channels())
        kinds = direct_plan, Depthwise, Pooling, direct_plan
        plans = [kind(Layer.of(value.producer), self.isa) for kind, value in zip(kinds, (x, y, z, result), strict=True)]
        return result, RowPipeline([plan.as_stage() for plan in plans]).task()

    def resize(self):
        x, tables = self.image(), []
        for extent in x.shape[1:3]:
            shares = self.rng.integers(2049, size=(self.upto(9), 1))
            tables += [self.rng.integers(extent, size=(len(shares), 2)), np.hstack([shares, 2048 - shares])]
        return self.fused(ops.Resize((1, 2)), x, *(table.astype(INT32) for table in tables), spread=2.0**28), None

    def map(self):
        shape, scale, zero = self.any_shape(), np.float32(0.5), self.dtype.type(5)

        def operand(dtype):
            return self.tensor(*(self.pick(n, n, 1) for n in shape), dtype=dtype)

        return self.pick(
            lambda: formula(1, (ops.Quantize(), 0, scale, zero))(operand(FLOAT32)),
            lambda: formula(1, (ops.Dequantize(), 0, np.float32(0.3), zero))(operand(self.dtype)),
            lambda: formula(1, (ops.Requantize(), 0, scale, zero))(operand(INT32)),
            lambda: formula(2, (ops.Mul, 0, 1), (ops.Min, 2, 0))(operand(INT32), operand(INT32)),
            lambda: formula(2, (ops.Max, 0, 1), (ops.Lookup.of(TABLE), 2))(operand(self.dtype), operand(self.dtype)),
        )(), None


def sweep(tools, run_time_count, static_count, folder, monkeypatch):
    shapes = IntegerShapes(tools.instruction_set, seed=run_time_count)
    families = shapes.conv, shapes.depthwise, shapes.pool, shapes.resize, shapes.map, shapes.extremes
    cases = run_time_cases(shapes, families, run_time_count, monkeypatch)
    for number in range(static_count):
        for turn, family in enumerate((*families, shapes.conv, shapes.conv, shapes.pipeline), start=number):
            shapes.dtype = UINT8 if turn % 3 else INT8
            shapes.finish = (residual, looked_up, None, requantized)[turn % 4]
            if family == shapes.pipeline:
                shapes.finish = shapes.finish or requantized
            cases.append(shapes.case(family, static=True))
    assert_right(cases, tools, folder)


class SizedShapes(Sized, IntegerShapes):
    def dense(self):
        """Where its product is of pairs, it has one kernel for few rows and one for many."""
        x, outputs = self.tensor(1, self.size("rows", 1, 30), self.channels()), self.channels()
        weights, bias = self.bytes(INT8, outputs, 1, x.shape[-1]), np.arange(outputs, dtype=INT32)
        return self.fused(ops.IntegerConv(ops.Window.of((1,)), 1, 3, 0), x, weights, bias, spread=30_000), None


def sized_sweep(tools, names, layer_count, folder):
    shapes, cases = SizedShapes(tools.instruction_set, seed=layer_count), []
    for number in range(layer_count):
        for turn, family in enumerate((getattr(shapes, name) for name in names), start=number):
            shapes.dtype, shapes.finish = UINT8 if turn % 2 else INT8, (residual, looked_up, requantized)[turn % 3]
            cases += shapes.cases(family, 25)
    assert_right(cases, tools, folder)


def assert_right(cases, tools, folder):
    for (case, expected), actual in zip(cases, run_cases([case for case, _ in cases], tools, folder), strict=True):
        np.testing.assert_array_equal(actual, expected, err_msg=str(case), strict=True)


@pytest.mark.parametrize("platform", MAIN_PLATFORMS)
def test_kernels_give_the_interpreters_bits(platform, tmp_path, monkeypatch):
    sweep(integer_toolchain(platform), 100, 0, tmp_path, monkeypatch)


@pytest.mark.parametrize("platform", ["cortex-m4", "cortex-m55"])
def test_a_microcontroller_gives_the_interpreters_bits(platform, tmp_path):
    shapes = IntegerShapes((tools := integer_toolchain(platform, "zig")).instruction_set, seed=0)

    def unstaged():
        weights, bias = shapes.integers(-127, 127, 64, 1, 1, 16).astype(INT8), np.zeros(64, INT32)
        op = ops.IntegerConv(ops.Window.of((1, 1)), 1, 3, 0)
        return shapes.fused(op, shapes.tensor(1, 3, 3, 16), weights, bias, spread=20_000), None

    families = shapes.conv, shapes.depthwise, shapes.depthwise, shapes.pool, shapes.map, unstaged
    assert_right([shapes.case(family, static=True) for family in families], tools, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "compiler"), builds([*KERNEL_PLATFORMS, *DOT_PLATFORMS]))
def test_kernels_give_the_interpreters_bits_on_thousands_of_shapes(platform, compiler, tmp_path, monkeypatch):
    sweep(integer_toolchain(platform, compiler), 400, 3, tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "compiler"), builds(WINOGRAD_PLATFORMS))
def test_winograd_gives_the_interpreters_bits(platform, compiler, tmp_path, monkeypatch):
    """Each variant is more to compile, so a build sweeps only the usual one, and tries one shape of the others."""
    tools = integer_toolchain(platform, compiler)
    shapes = IntegerShapes(tools.instruction_set, seed=sum((platform + compiler).encode()))
    shapes.winograds = WINOGRADS[:1]
    cases = run_time_cases(shapes, [shapes.winograd], 150, monkeypatch)
    for turn, variant in enumerate(WINOGRADS):
        shapes.winograds, shapes.dtype = [variant], UINT8 if turn % 2 else INT8
        shapes.finish = (residual, looked_up, None)[turn % 3]
        cases.append(shapes.case(shapes.winograd, static=True))
    assert_right(cases, tools, tmp_path)
    sized_sweep(tools, ["winograd"], 2, tmp_path)


@pytest.mark.parametrize(
    "platform", [MAIN_PLATFORMS[0], *(pytest.param(name, marks=pytest.mark.slow) for name in ("aarch64", "x86-64-v4"))]
)
def test_tables_of_every_type_at_every_width(platform, tmp_path):
    """Some sets look up a whole register of bytes, which holds several narrow pixels, or a part of a wide one."""
    shapes = IntegerShapes((tools := integer_toolchain(platform)).instruction_set, seed=1)
    cases = []
    for (index, result), channels in zip(cycle(product(ops.BYTES, repeat=2)), (4, 8, 16, 19, 24, 32)):
        table = ops.Lookup.of(TABLE.view(result))
        shapes.finish = lambda _, index=index, table=table: formula(
            2, (ops.Requantize(), 0, 1, index.type(9)), (table, 2)
        )

        def dense(channels=channels):
            return shapes.convolve(shapes.tensor(1, 1, 251, 6), ops.Window.of((1, 1)), channels), None

        cases.append(shapes.case(dense, static=True))
    assert_right(cases, tools, tmp_path)


@pytest.mark.parametrize(
    ("platform", "compiler"),
    [pytest.param(*x, marks=[pytest.mark.slow] * (x != (MAIN_PLATFORMS[0], "g++"))) for x in builds()],
)
def test_a_pool_sums_in_16_bits_only_what_fits(platform, compiler, tmp_path):
    tools, cases = integer_toolchain(platform, compiler), []
    for dtype, kernel in product(ops.BYTES, ((3, 3), (8, 16), (3, 43))):
        x, limits = placeholder("x", (1, 9, 44, 70), dtype), np.iinfo(dtype)
        image = np.broadcast_to(np.resize(np.array([limits.max, limits.min, 77], dtype), 70), x.shape)
        y = ops.SumPool(ops.Window.of(kernel, pads=[(1, 1), (1, 1)]), 5)(x)
        task = Pooling(Layer.of(y.producer), tools.instruction_set).task()
        cases.append((Case(task, {x: image}), nnc.Interpreter(Graph([x], {"y": y})).run([image])[0]))
    assert_right(cases, tools, tmp_path)


@pytest.mark.parametrize(
    "platform",
    [MAIN_PLATFORMS[0], *(pytest.param(x, marks=pytest.mark.slow) for x in ("aarch64", "armv7", "x86-64-v4"))],
)
def test_a_strided_depthwise_layer_of_few_channels_groups_its_pixels(platform, tmp_path):
    shapes = IntegerShapes((tools := integer_toolchain(platform)).instruction_set, seed=2)
    cases = []
    for channels, stride, dtype in (2, 3, INT8), (3, 2, UINT8), (shapes.isa.lanes, 2, INT8):
        shapes.dtype = dtype
        x = placeholder("x", (1, 6, 197, channels), dtype)
        y = shapes.convolve(x, ops.Window.of((3, 3), (2, stride), pads=[(1, 1), (1, 2)]), channels, channels)
        task, image = Depthwise(Layer.of(y.producer), shapes.isa).task(), shapes.sample(x)
        cases.append((Case(task, {x: image}, static=True), nnc.Interpreter(Graph([x], {"y": y})).run([image])[0]))
    assert all("pixels together" in case.kernel.method for case, _ in cases)
    assert_right(cases, tools, tmp_path)


def test_kernels_serve_every_size(tmp_path):
    sized_sweep(integer_toolchain(MAIN_PLATFORMS[0]), ("conv", "dense", "depthwise"), 1, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "compiler"), builds([*KERNEL_PLATFORMS, *DOT_PLATFORMS]))
def test_many_layers_serve_every_size(platform, compiler, tmp_path):
    sized_sweep(integer_toolchain(platform, compiler), ("conv", "dense", "depthwise", "pool", "pipeline"), 4, tmp_path)
