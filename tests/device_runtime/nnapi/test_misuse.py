"""Misuse gets the code that Android's validation tests expect, and leaves the object as it was."""

import mmap
from contextlib import suppress
from ctypes import byref, c_bool, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

from tests.support.nnapi import (
    BOOL,
    BOOLS,
    CODES,
    FLOAT,
    FLOATS,
    HALVES,
    INT,
    INTS,
    PER_CHANNEL,
    QUANT8,
    QUANT8_SYMM,
    QUANT16,
    QUANT16_SYMM,
    Burst,
    Compilation,
    Event,
    Execution,
    Memory,
    Model,
    OperandType,
    Refused,
    Result,
    adder,
    channels,
    examples,
    only_device,
    operand_type,
    run_example,
    span,
    status,
    uint32s,
)

OK, NULL, BAD_DATA, BAD_STATE = Result.OK, Result.NULL, Result.BAD_DATA, Result.BAD_STATE
PAIR = np.float32([1, 2])
TOKEN = bytes(32)


def refusal(action, *arguments):
    with pytest.raises(Refused) as caught:
        action(*arguments)
    return caught.value.status


@pytest.fixture
def file(tmp_path):
    (tmp_path / "memory").write_bytes(bytes(20))
    with (tmp_path / "memory").open("r+b") as opened:
        yield opened.fileno()


def test_every_pointer_is_checked(nnapi, file):
    model, device = adder(nnapi), only_device(nnapi)
    compilation = Compilation(model).call("finish")
    execution, burst, memory = Execution(compilation), Burst(compilation), Memory(nnapi, file, 20, mmap.PROT_READ)
    out, indices, (buffer, length), start = byref(c_void_p()), uint32s([0]), span(PAIR), c_size_t(0)
    calls = {
        "_getDeviceCount": [out],
        "_getDevice": [0, out],
        **{f"Device_get{what}": [device, out] for what in ("Name", "Type", "Version", "FeatureLevel")},
        "Memory_createFromFd": [length, mmap.PROT_READ, file, start, out],
        "Memory_createFromAHardwareBuffer": [buffer, out],
        "Model_create": [out],
        "Model_addOperand": [model, byref(operand_type(FLOAT))],
        "Model_setOperandValue": [model, 0, buffer, length],
        "Model_setOperandValueFromMemory": [model, 0, memory, start, length],
        "Model_setOperandSymmPerChannelQuantParams": [model, 0, channels(0, [1])],
        "Model_addOperation": [model, 0, 1, indices, 1, indices],
        "Model_identifyInputsAndOutputs": [model, 1, indices, 1, indices],
        "Model_relaxComputationFloat32toFloat16": [model, 1],
        "Model_finish": [model],
        "Model_getSupportedOperationsForDevices": [model, byref(device), 1, out],
        "Compilation_create": [model, out],
        "Compilation_createForDevices": [model, byref(device), 1, out],
        "Compilation_setPreference": [compilation, 0],
        "Compilation_setCaching": [compilation, b"cache", TOKEN],
        "Compilation_finish": [compilation],
        "Burst_create": [compilation, out],
        "Execution_create": [compilation, out],
        **{f"Execution_set{side}": [execution, 0, None, buffer, length] for side in ("Input", "Output")},
        **{
            f"Execution_set{side}FromMemory": [execution, 0, None, memory, start, length]
            for side in ("Input", "Output")
        },
        "Execution_setMeasureTiming": [execution, 1],
        "Execution_compute": [execution],
        "Execution_burstCompute": [execution, burst],
        "Execution_startCompute": [execution, out],
        **{
            f"Execution_get{what}": [execution, 0, out]
            for what in ("OutputOperandRank", "OutputOperandDimensions", "Duration")
        },
        "Event_wait": [out],
    }
    for function, arguments in calls.items():
        for k in (k for k, x in enumerate(arguments) if not isinstance(x, int | c_size_t | None)):
            assert status(nnapi, function, *arguments[:k], None, *arguments[k + 1 :]) == NULL, (function, k)
    kinds = ("Memory", "Model", "Compilation", "Execution", "Burst", "Event")
    for kind in kinds:
        getattr(nnapi, f"ANeuralNetworks{kind}_free")(None)
    assert len(calls) + len(kinds) == 43


def test_impossible_operand_types(nnapi):
    model = Model(nnapi)
    described = [
        (-1,), (14,), (INT, [2]), (FLOATS, [1] * 9), (FLOATS, [1 << 16, 1 << 15]), (FLOATS, [1 << 31]),
        (FLOATS, [2], 1.0), (BOOLS, [2], 0.0, 1), (PER_CHANNEL, [2], 1.0),
        *((QUANT8, [2], scale) for scale in (-1, 0, np.nan, np.inf)),
        (QUANT8, [2], 1, -1), (QUANT8, [2], 1, 256), (QUANT16, [2], 1, 65536),
        (QUANT16_SYMM, [2], 1, 1), (QUANT8_SYMM, [2], 1, 1),
    ]  # fmt: skip
    for given in [*(operand_type(*x) for x in described), OperandType(FLOATS, 1), OperandType(FLOATS, 0, uint32s([1]))]:
        assert model.status("addOperand", byref(given)) == BAD_DATA
    assert model.status("setOperandValue", 0, None, c_size_t(0)) == BAD_DATA


def test_bad_values(nnapi, file):
    model, memory = Model(nnapi), Memory(nnapi, file, 20, mmap.PROT_READ)
    scalar, unknown, weights = model.operand(FLOAT), model.operand(FLOATS, [2, 0]), model.operand(PER_CHANNEL, [2, 3])
    for index, value in [(scalar, PAIR), (unknown, PAIR), (unknown, PAIR[:0]), (3, PAIR[:1]), (-1, PAIR[:1])]:
        assert model.status("setOperandValue", index, *span(value)) == BAD_DATA
    for offset, length, expected in [
        (0, 20, BAD_DATA),
        (21, 4, BAD_DATA),
        (17, 4, BAD_DATA),
        (-2, 4, BAD_DATA),
        (16, 4, OK),
    ]:
        assert model.status("setOperandValueFromMemory", scalar, memory, c_size_t(offset), c_size_t(length)) == expected
    for index, axis, scales in [
        (unknown, 0, [1, 1]),
        (3, 0, [1, 1]),
        (weights, 1, [1, 1]),
        (weights, 2, [1]),
        (weights, 0, [1, 0]),
    ]:
        assert model.status("setOperandSymmPerChannelQuantParams", index, channels(axis, scales)) == BAD_DATA
    assert model.status("setOperandSymmPerChannelQuantParams", weights, channels(1, [1, 2, 3])) == OK


def test_bad_memories(nnapi, file, tmp_path):
    read = mmap.PROT_READ
    for arguments in [
        (-1, 4, read),
        (file, 0, read),
        (file, 4, 0),
        (file, 21, read),
        (file, 4, read, 4),
        (file, 4, read, 1 << 16),
    ]:
        assert refusal(Memory, nnapi, *arguments) == BAD_DATA
    with (tmp_path / "memory").open("rb") as read_only:
        assert refusal(Memory, nnapi, read_only.fileno(), 4, mmap.PROT_WRITE) == Result.UNMAPPABLE
    assert status(nnapi, "Memory_createFromAHardwareBuffer", TOKEN, byref(c_void_p())) == Result.UNMAPPABLE


def test_each_operation_refuses_other_types_and_counts(nnapi):
    chosen = {example["operations"][0]["name"]: example for v in ("v1_0", "v1_1", "v1_2") for example in examples(v)}
    assert len(chosen) == 95
    for name, example in chosen.items():
        model = Model(nnapi)
        for operand in example["operands"]:
            model.operand(operand["type"], operand["dims"], operand["scale"], operand["zero_point"])
        stranger = model.operand(CODES["UINT32"])
        inputs, outputs = example["operations"][0]["inputs"], example["operations"][0]["outputs"]
        wrong = [([], outputs), (inputs, []), ([*inputs, stranger], outputs), (inputs, [*outputs, stranger])]
        wrong += [([*inputs[:k], stranger, *inputs[k + 1 :]], outputs) for k in range(len(inputs))]
        wrong += [(inputs, [*outputs[:k], stranger, *outputs[k + 1 :]]) for k in range(len(outputs))]
        assert {refusal(model.add, name, *lists) for lists in wrong} == {BAD_DATA}
        model.add(name, inputs, outputs)


def test_operand_types_must_agree(nnapi, capfd):
    model = Model(nnapi)
    floats, halves, ints, number, flag = (model.operand(code) for code in (FLOATS, HALVES, INTS, INT, BOOL))
    assert refusal(model.add, "ADD", [floats, halves, number], [floats]) == BAD_DATA
    assert "ADD has no form with the inputs (TENSOR_FLOAT32, TENSOR_FLOAT16, INT32)" in capfd.readouterr().err
    assert refusal(model.add, "ADD", [ints, ints, number], [ints]) == BAD_DATA
    assert refusal(model.add, "ADD", [floats, floats, flag], [floats]) == BAD_DATA
    assert refusal(model.add, "SOFTMAX", [halves, model.operand(FLOAT)], [halves]) == BAD_DATA
    assert refusal(model.add, "LSH_PROJECTION", [halves, ints, floats, number], [ints]) == BAD_DATA
    assert refusal(model.add, "RELU", [floats], [99]) == BAD_DATA
    for code in (-1, 95):
        assert model.status("addOperation", code, 1, uint32s([0]), 1, uint32s([0])) == BAD_DATA


def test_a_refused_list_of_inputs_changes_nothing(nnapi):
    model = Model(nnapi)
    x, constant = model.operand(FLOATS, [2]), model.constant(PAIR)
    y = model.apply("MAXIMUM", x, constant)
    model.identify([x], [y])
    for lists in [([x, x], [y]), ([x], [y, y]), ([x, y], [y]), ([x], [y, x]), ([x, constant], [y]), ([x], [9])]:
        assert refusal(model.identify, *lists) == BAD_DATA
    assert refusal(model.set, x, PAIR) == BAD_DATA
    assert Compilation(model.call("finish")).call("finish").run([3, 0])[0].tolist() == [3, 2]


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([], "no operation writes the output"),
        ([(0, 1), (0, 1)], "written twice"),
        ([(0, 1), (1, 0)], "is an input"),
        ([(2, 1)], "has no value"),
        ([(2, 1), (1, 2)], "its own output"),
        ([(0, 1), (2, 2)], "its own output"),
        ([(3, 1)], "cannot be omitted"),
    ],
)
def test_broken_graphs(nnapi, capfd, edges, cause):
    model = Model(nnapi)
    for _ in range(4):
        model.operand(FLOATS, [2])
    model.set(3, None)
    for source, target in edges:
        model.add("RELU", [source], [target])
    assert model.identify([0], [1]).status("finish") == BAD_DATA
    assert cause in capfd.readouterr().err
    assert refusal(Compilation, model) == model.status("finish") == BAD_STATE


def test_a_model_is_either_open_or_finished(nnapi, file):
    device, flags = only_device(nnapi), byref(c_bool())
    model = Model(nnapi)
    assert refusal(Compilation, model) == refusal(Compilation, model, device) == BAD_STATE
    assert model.status("getSupportedOperationsForDevices", byref(device), 1, flags) == BAD_STATE
    assert model.status("finish") == BAD_DATA
    for finished in (model, adder(nnapi)):
        assert refusal(finished.operand, FLOAT) == refusal(finished.add, "RELU", [0], [1]) == BAD_STATE
        assert refusal(finished.identify, [0], [1]) == finished.status("setOperandValue", 0, *span(PAIR)) == BAD_STATE
        memory = Memory(nnapi, file, 20, mmap.PROT_READ)
        assert finished.status("setOperandValueFromMemory", 0, memory, c_size_t(0), c_size_t(8)) == BAD_STATE
        assert finished.status("relaxComputationFloat32toFloat16", 1) == finished.status("finish") == BAD_STATE


def test_a_compilation_is_either_open_or_finished(nnapi, tmp_path):
    compilation = Compilation(adder(nnapi))
    assert refusal(Execution, compilation) == refusal(Burst, compilation) == BAD_STATE
    assert [compilation.status("setPreference", code) for code in (-1, 0, 2, 3)] == [BAD_DATA, OK, OK, BAD_DATA]
    compilation.call("setCaching", bytes(tmp_path), TOKEN).call("finish")
    assert compilation.status("setPreference", 0) == compilation.status("setCaching", b"", TOKEN) == BAD_STATE
    assert compilation.status("finish") == BAD_STATE


def convolution(model, filter_shape=(2, 1, 1, 2), padding=1, stride=1, activation=0, result=(FLOATS,)):
    x = model.operand(FLOATS, [1, 3, 3, 2])
    rest = model.constants(np.ones(filter_shape), [0.0, 0.0], padding, stride, stride, activation)
    return x, model.apply("RELU", model.apply("CONV_2D", x, *rest, result=result))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"filter_shape": (2, 1, 1, 1)}, "2 channels, and its filter 1"),
        ({"padding": 0}, "not a PaddingCode"),
        ({"stride": 0}, "CONV_2D"),
        ({"activation": 4}, "not an activation"),
        ({"result": (FLOATS, [1, 3, 0, 3])}, "declared as [1, 3, 0, 3], but comes out as [1, 3, 3, 2]"),
    ],
)
def test_bad_parameters_fail_the_compilation(nnapi, capfd, change, cause):
    model = Model(nnapi)
    x, y = convolution(model, **change)
    compilation = Compilation(model.identify([x], [y]).call("finish"))
    assert compilation.status("finish") == BAD_DATA
    assert cause in capfd.readouterr().err
    assert refusal(Execution, compilation) == BAD_STATE


def test_a_bias_with_another_scale_is_refused(nnapi, capfd):
    model = Model(nnapi)
    x, weights = model.operand(QUANT8, [1, 1], 0.5), model.set(model.operand(QUANT8, [1, 1], 0.5), [1])
    bias = model.set(model.operand(INTS, [1], 0.5), [1])
    y = model.apply("FULLY_CONNECTED", x, weights, bias, model.constant(0), result=(QUANT8, [], 1))
    assert refusal(model.compile, [x], [y]) == BAD_DATA
    assert "times the weights', needs the scale 0.25" in capfd.readouterr().err


@pytest.mark.parametrize("change", [{"scale": 2e-7}, {"zero_point": 77}])
def test_a_result_off_its_prescribed_grid_is_refused(nnapi, change):
    chosen = {
        example["operations"][0]["name"]: example
        for version in ("v1_0", "v1_1", "v1_2")
        for example in examples(version)
        if example["operands"][example["outputs"][0]]["type"] == QUANT8
    }
    accepted = set()
    for name, example in chosen.items():
        operands, result = list(example["operands"]), example["outputs"][-1 if name == "SPLIT" else 0]
        operands[result] = operands[result] | change
        with suppress(Refused):
            run_example(nnapi, example | {"operands": operands})
            accepted.add(name)
    assert accepted == {
        *("ADD", "SUB", "MUL", "PRELU", "MAXIMUM", "MINIMUM", "SELECT", "CONCATENATION", "CAST", "QUANTIZE"),
        *("CONV_2D", "DEPTHWISE_CONV_2D", "GROUPED_CONV_2D", "TRANSPOSE_CONV_2D", "FULLY_CONNECTED"),
        *("ROI_ALIGN", "HEATMAP_MAX_KEYPOINT", "BOX_WITH_NMS_LIMIT", "GENERATE_PROPOSALS"),
    }


@pytest.mark.parametrize("side", ["Input", "Output"])
def test_bad_buffers(nnapi, file, side):
    execution = Execution(Compilation(adder(nnapi)).call("finish"))
    others = [operand_type(INTS, [2]), operand_type(FLOATS, [1, 2]), operand_type(FLOATS, [3]), OperandType(FLOATS, 1)]
    for index, given, x in [
        (0, None, PAIR[:1]),
        (2, None, PAIR),
        (-1, None, PAIR),
        *((0, byref(t), PAIR) for t in others),
    ]:
        assert execution.status(f"set{side}", index, given, *span(x)) == BAD_DATA
    for protect in (mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE):
        memory = Memory(nnapi, file, 20, protect)
        fitting = BAD_DATA if (side, protect) == ("Output", mmap.PROT_READ) else OK
        for offset, length, expected in [(0, 20, BAD_DATA), (21, 8, BAD_DATA), (13, 8, BAD_DATA), (12, 8, fitting)]:
            assert (
                execution.status(f"set{side}FromMemory", 0, None, memory, c_size_t(offset), c_size_t(length))
                == expected
            )


def test_an_execution_needs_all_of_its_inputs(nnapi):
    compilation = Compilation(adder(nnapi, [0])).call("finish")
    execution = Execution(compilation)
    assert execution.status("setInput", 0, None, *span(PAIR)) == BAD_DATA
    assert execution.status("compute") == refusal(Event, execution) == BAD_DATA
    assert execution.bind([PAIR, PAIR]).call("compute").results()[0].tolist() == [2, 4]
    for inputs in ([PAIR, None], [PAIR, [1, 2, 3]]):
        failed = Execution(compilation).bind(inputs)
        assert Event(failed).status("wait") == Result.OP_FAILED
        assert failed.shape(0)[0] == BAD_STATE


@pytest.mark.parametrize("way", ["compute", "start", "burst"])
def test_an_execution_computes_once(nnapi, way):
    compilation = Compilation(adder(nnapi), only_device(nnapi)).call("finish")
    execution, burst, duration = Execution(compilation).bind([PAIR, PAIR]), Burst(compilation), byref(c_uint64())
    assert execution.shape(0)[0] == execution.status("getDuration", 0, duration) == BAD_STATE
    assert execution.status("burstCompute", Burst(Compilation(adder(nnapi)).call("finish"))) == BAD_DATA
    if way == "start":
        Event(execution).call("wait")
    else:
        execution.call(*(("burstCompute", burst) if way == "burst" else ("compute",)))
    assert (
        execution.status("compute") == execution.status("burstCompute", burst) == refusal(Event, execution) == BAD_STATE
    )
    assert execution.status("setInput", 0, None, *span(PAIR)) == execution.status("setMeasureTiming", 1) == BAD_STATE
    assert execution.shape(1)[0] == execution.shape(-1)[0] == execution.status("getDuration", 2, duration) == BAD_DATA
    assert execution.results()[0].tolist() == [2, 4]


def test_the_device_says_that_it_lacks_instance_normalization(nnapi, capfd):
    model, flags = Model(nnapi), (c_bool * 2)()
    x = model.operand(FLOATS, [1, 2, 2, 1])
    y = model.apply("INSTANCE_NORMALIZATION", model.apply("NEG", x), *model.constants(1.0, 0.0, 1e-4, False))
    assert refusal(model.compile, [x], [y]) == BAD_DATA
    assert "build the one you mean" in capfd.readouterr().err
    model.call("getSupportedOperationsForDevices", byref(only_device(nnapi)), 1, flags)
    assert flags[:] == [True, False]


def test_devices(nnapi):
    device, model = only_device(nnapi), adder(nnapi)
    count = c_uint32()
    assert status(nnapi, "_getDeviceCount", byref(count)) == OK
    assert status(nnapi, "_getDevice", count, byref(c_void_p())) == BAD_DATA
    answers = {"Name": c_char_p(), "Version": c_char_p(), "Type": c_int32(), "FeatureLevel": c_int64()}
    for what, answer in answers.items():
        assert status(nnapi, f"Device_get{what}", device, byref(answer)) == OK
    assert [count.value, *(answer.value for answer in answers.values())] == [1, b"nnc-cpu", b"1.2", 2, 29]
    flags = (c_bool * 2)()
    for devices, expected in [([], BAD_DATA), ([device, device], BAD_DATA), ([device, None], NULL), ([device], OK)]:
        listed = (c_void_p * 2)(*devices), len(devices)
        assert model.status("getSupportedOperationsForDevices", *listed, flags) == expected
        made = c_void_p()
        assert status(nnapi, "Compilation_createForDevices", model, *listed, byref(made)) == expected
        nnapi.ANeuralNetworksCompilation_free(made)
    assert flags[:] == [True, False]
    assert Execution(Compilation(model).call("finish")).status("setMeasureTiming", 0) == BAD_DATA
