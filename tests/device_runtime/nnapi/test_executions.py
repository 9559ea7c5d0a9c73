import mmap
import subprocess
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_uint64
from pathlib import Path

import numpy as np
import pytest

from tests.support.environment import ROOT, tool
from tests.support.nnapi import (
    FLOATS,
    HALF,
    HALVES,
    HEADER,
    INT,
    INTS,
    Compilation,
    Event,
    Execution,
    Memory,
    Model,
    Refused,
    Result,
    adder,
    only_device,
    operand_type,
    span,
)


def dense(nnapi, weights, rows=1):
    model = Model(nnapi)
    x = model.operand(FLOATS, [rows, weights.shape[1]])
    return model.compile([x], [model.apply("FULLY_CONNECTED", x, *model.constants(weights, np.zeros(len(weights)), 0))])


@pytest.mark.parametrize(("count", "seen"), [(32, 1), (33, 5)])
def test_only_values_of_up_to_128_bytes_are_copied(nnapi, count, seen):
    model, value = Model(nnapi), np.ones(count, "f4")
    x = model.operand(FLOATS, [count])
    y = model.apply("MAXIMUM", x, model.constant(value))
    value[:] = 5
    assert model.compile([x], [y]).run(np.zeros(count))[0].tolist() == [seen] * count


def test_memories_hold_constants_inputs_and_outputs_at_any_alignment(nnapi, tmp_path):
    path, page = tmp_path / "memory", mmap.ALLOCATIONGRANULARITY
    path.write_bytes(bytes(page + 1) + np.float32([1, 2, 10, 20, 0, 0]).tobytes())
    with path.open("r+b") as file:
        memory = Memory(nnapi, file.fileno(), 25, mmap.PROT_READ | mmap.PROT_WRITE, page)
    model = Model(nnapi)
    x, constant = model.operand(FLOATS, [2]), model.operand(FLOATS, [2])
    model.call("setOperandValueFromMemory", constant, memory, c_size_t(1), c_size_t(8))
    compilation = model.compile([x], [model.apply("SUB", x, constant, model.constant(0))])
    execution = Execution(compilation)
    execution.call("setInputFromMemory", 0, None, memory, c_size_t(9), c_size_t(8))
    execution.call("setOutputFromMemory", 0, None, memory, c_size_t(17), c_size_t(8))
    for each in (memory, model, compilation):
        each.free()
    event = Event(execution)
    execution.free()
    event.call("wait").call("wait")
    assert np.frombuffer(path.read_bytes()[-8:], "f4").tolist() == [9, 18]


def test_an_output_may_be_discarded_or_lie_on_an_input(nnapi):
    model = Model(nnapi)
    x = model.operand(FLOATS, [2, 3])
    negated = model.apply("NEG", x)
    outputs = [negated, model.apply("TRANSPOSE", x, model.constant([1, 0])), model.apply("ABS", negated)]
    values, last = np.arange(6, dtype="f4"), np.zeros(6, "f4")
    execution = Execution(model.compile([x], outputs)).call("setInput", 0, None, *span(values))
    for k, buffer in enumerate([None, values, last]):
        execution.call("setOutput", k, None, *span(buffer))
    assert execution.call("compute").shape(0) == (Result.OK, (2, 3))
    assert (values.tolist(), last.tolist()) == ([0, 3, 1, 4, 2, 5], [0, 1, 2, 3, 4, 5])


def test_an_output_that_is_too_small_learns_its_shape(nnapi):
    model = Model(nnapi)
    x = model.operand(FLOATS, [0, 2])
    compilation = model.compile([x], [model.apply("NEG", x), model.apply("TILE", x, model.constant([1, 2]))])
    execution = Execution(compilation).bind([np.ones((3, 2))], room=11)
    assert execution.status("compute") == Result.INSUFFICIENT_SIZE
    assert [execution.shape(0), execution.shape(1)] == [(Result.OK, (3, 2)), (Result.INSUFFICIENT_SIZE, (3, 4))]
    assert (execution.buffers[1] == 77).all()
    assert compilation.run(np.ones((3, 2)), room=12)[1].shape == (3, 4)


def test_an_output_must_have_the_shape_that_it_was_set_with(nnapi):
    execution = Execution(Compilation(adder(nnapi, [0, 0])).call("finish")).bind([np.ones((2, 3))] * 2)
    execution.call("setOutput", 0, byref(operand_type(FLOATS, [3, 2])), *span(execution.buffers[0][:6]))
    assert execution.status("compute") == Result.OP_FAILED


def test_shapes_and_parameters_may_change_between_executions(nnapi):
    model = Model(nnapi)
    x, rows, activation = model.operand(FLOATS), model.operand(INTS, [1]), model.operand(INT)
    shape = model.apply(
        "CAST", model.apply("CONCATENATION", model.apply("CAST", rows), *model.constants([-1.0], 0)), result=(INTS,)
    )
    compilation = model.compile(
        [x, rows, activation], [model.apply("RESHAPE", model.apply("ADD", x, x, activation), shape)]
    )
    for size, count, code in np.random.default_rng(0).integers([1, 1, 0], [3, 4, 2], (60, 3)):
        values = np.arange(6.0 * size) - 3
        (result,) = compilation.run(values, [count], code)
        np.testing.assert_array_equal(result, np.clip(2 * values, 0 if code else None, None).reshape(count, -1))


def test_a_plan_is_made_once_for_each_shape(nnapi, monkeypatch):
    fixed, open_ended = dense(nnapi, np.eye(2)), dense(nnapi, np.eye(2), rows=0)
    open_ended.run([[1, 2]])
    monkeypatch.setenv("NNC_NUM_THREADS", "many")  # From here on, planning fails.
    assert fixed.run([[3, 4]])[0].tolist() == open_ended.run([[3, 4]])[0].tolist() == [[3, 4]]
    with pytest.raises(Refused):
        open_ended.run([[1, 2], [3, 4]])


def test_threads_come_from_the_environment(nnapi, monkeypatch):
    monkeypatch.setenv("NNC_NUM_THREADS", "3")
    before = set(Path("/proc/self/task").iterdir())
    compilation = dense(nnapi, np.eye(64), rows=64)
    assert len(set(Path("/proc/self/task").iterdir()) - before) == 2
    np.testing.assert_array_equal(compilation.run(np.eye(64) * 3)[0], np.eye(64) * 3)


def test_executions_of_one_compilation_run_together(nnapi):
    rng = np.random.default_rng(1)
    weights = rng.integers(-3, 4, (256, 256)).astype("f4")
    compilation = dense(nnapi, weights, rows=0)
    inputs = [rng.integers(-3, 4, (60 + k % 6, 256)) for k in range(24)]
    executions = [Execution(compilation).bind([x]) for x in inputs]
    events = [Event(execution) for execution in executions]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda k: events[k // 2].status("wait"), range(48))) == {Result.OK}
    for x, execution in zip(inputs, executions, strict=True):
        np.testing.assert_array_equal(execution.results()[0], x @ weights.T)


@pytest.mark.parametrize("measures", [False, True])
def test_durations(nnapi, measures):
    execution = Execution(Compilation(adder(nnapi), only_device(nnapi)).call("finish")).bind([[1, 2]] * 2)
    execution.call("setMeasureTiming", measures).call("compute")
    execution.call("getDuration", 0, byref(inner := c_uint64())).call("getDuration", 1, byref(outer := c_uint64()))
    assert inner.value <= outer.value
    assert (inner.value == 2**64 - 1) == (outer.value == 2**64 - 1) == (not measures)


def test_float16_and_relaxed_models_are_computed_in_float32(nnapi):
    model = Model(nnapi).call("relaxComputationFloat32toFloat16", True)
    x, wide = model.operand(HALVES, [1, 3]), model.operand(FLOATS, [1])
    scaled = model.apply(
        "MUL", x, model.set(model.operand(HALVES, [3]), [1, 2, 3]), model.constant(0), result=(HALVES,)
    )
    soft = model.apply("SOFTMAX", scaled, model.set(model.operand(HALF), 0.5), result=(HALVES,))
    outputs = [soft, model.apply("NEG", wide), model.apply("CAST", model.apply("CAST", wide, result=(HALVES,)))]
    probabilities, negated, rounded = model.compile([x, wide], outputs).run([[1, 1, 2]], [2049])
    powers = np.exp([[0.5, 1, 3]])
    np.testing.assert_array_equal(probabilities, (powers / powers.sum()).astype("f2"))
    assert (negated.tolist(), rounded.tolist()) == ([-2049], [2048])


def test_nchw_and_plain_operations_mix(nnapi):
    model, rng = Model(nnapi), np.random.default_rng(2)
    image, weights, offsets = rng.integers(-4, 5, (1, 2, 4, 6)), rng.integers(-4, 5, (2, 2)), np.arange(6.0)
    x = model.operand(FLOATS, [1, 2, 0, 0])
    mixed = model.apply("CONV_2D", x, *model.constants(1.0 * weights[:, None, None], [0.0, 0.0], 1, 1, 1, 0, True))
    joined = model.apply("ADD", model.apply("RELU", mixed), x, model.constant(0), result=(FLOATS, [1, 2, 4, 6]))
    shifted = model.apply("ADD", joined, *model.constants(offsets, 0))
    halved = model.apply("RESIZE_NEAREST_NEIGHBOR", shifted, *model.constants(0.5, 1.0, True))
    doubled = model.apply("RESIZE_NEAREST_NEIGHBOR", halved, *model.constants(1.0, 2.0, True))
    expected = np.einsum("oc,nchw->nohw", weights, image).clip(0) + image
    results = model.compile([x], [joined, doubled]).run(image)
    np.testing.assert_array_equal(results[0], expected)
    np.testing.assert_array_equal(results[1], (expected + offsets)[..., ::2].repeat(2, axis=2))


def test_finding_no_boxes_gives_empty_tensors_downstream(nnapi):
    model = Model(nnapi)
    scores, image = model.operand(FLOATS, [1, 2]), model.operand(FLOATS, [1, 2, 2, 1])
    _, boxes, _, owners = found = [model.operand(code) for code in (FLOATS, FLOATS, INTS, INTS)]
    model.add(
        "BOX_WITH_NMS_LIMIT", [scores, *model.constants([[0.0, 0, 1, 1] * 2], [0], 0.3, -1, 0, 0.4, 1.0, 0.3)], found
    )
    pooled = model.apply("ROI_POOLING", image, boxes, owners, *model.constants(1, 1, 1.0, 1.0, False))
    convolved = model.apply("CONV_2D", pooled, *model.constants(np.ones((2, 1, 1, 1)), [0.0, 1.0], 1, 1, 1, 0))
    compilation, pixels = model.compile([scores, image], [convolved]), np.reshape([1, 7, 3, 2], (1, 2, 2, 1))
    assert compilation.run([[0.9, 0.1]], pixels)[0].shape == (0, 1, 1, 2)
    assert compilation.run([[0.1, 0.9]], pixels)[0].tolist() == [[[[7, 8]]]]


def test_boxes_may_come_from_tensors_much_larger_than_the_input(nnapi):
    model, rows = Model(nnapi), 1 << 19
    x = model.operand(FLOATS, [1, 2])
    scores = model.apply("REDUCE_MAX", model.apply("TILE", x, model.constant([rows, 1])), *model.constants([0], True))
    found = [model.operand(code) for code in (FLOATS, FLOATS, INTS, INTS)]
    model.add(
        "BOX_WITH_NMS_LIMIT", [scores, *model.constants([[0.0, 0, 1, 1] * 2], [0], 0.3, -1, 0, 0.4, 1.0, 0.3)], found
    )
    assert model.compile([x], found[:1]).run([[0.25, 0.75]])[0].tolist() == [0.75]


def test_a_long_chain_may_be_added_backwards(nnapi):
    model = Model(nnapi)
    chain = [model.operand(FLOATS, [1]) for _ in range(2002)]
    for k in reversed(range(1, len(chain))):
        model.add("NEG", [chain[k - 1]], [chain[k]])
    assert model.compile(chain[:1], chain[-1:]).run([3])[0].tolist() == [-3]


def test_the_manual_s_example_builds_as_c_and_runs(device_runtime, tmp_path):
    manual = (ROOT / "docs" / "nnapi.md").read_text()
    (tmp_path / "add.c").write_text(manual.partition("```c\n")[2].partition("```")[0])
    flags = [
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{HEADER.parent}",
        f"-L{device_runtime}",
        f"-Wl,-rpath,{device_runtime}",
    ]
    subprocess.run([tool("gcc", "gcc"), "add.c", *flags, "-lneuralnetworks", "-o", "add"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "add"], text=True) == "0 4\n"
