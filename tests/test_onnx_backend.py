import numpy as np
import pytest
from onnx import TensorProto, helper

import nnc
from nnc import api, onnx_backend


def model_of(node, inputs):
    ports = [helper.make_tensor_value_info(name, dtype, shape) for name, (dtype, shape) in inputs.items()]
    graph = helper.make_graph([node], "g", ports, [helper.make_empty_tensor_value_info("y")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def test_it_compiles_again_for_other_parameters_but_not_for_other_data(monkeypatch):
    compiles, compile = [], api.compile
    monkeypatch.setattr(api, "compile", lambda *arguments: compiles.append(1) or compile(*arguments))
    inputs = {"x": (TensorProto.FLOAT, [2, 3]), "axes": (TensorProto.INT64, [1])}
    prepared = onnx_backend.prepare(model_of(helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0), inputs))
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for data, axis, count in (x, 0, 1), (-x, 0, 1), (x, 1, 2):
        np.testing.assert_array_equal(prepared.run([data, np.array([axis])])["y"], data.sum(axis))
        assert len(compiles) == count


def test_bfloat16_goes_in_and_comes_out_rounded():
    bfloat16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
    x, y = np.array([1, 256], bfloat16), np.array([0.5, 1.5], bfloat16)
    (total,) = onnx_backend.run_node(helper.make_node("Add", ["x", "y"], ["total"]), [x, y])
    assert total.dtype == bfloat16 and total.astype(float).tolist() == [1.5, 258]


def test_an_input_that_is_data_too_is_compiled_in_only_as_a_parameter(monkeypatch):
    graphs, compile = [], api.compile
    monkeypatch.setattr(api, "compile", lambda graph, folder: graphs.append(graph) or compile(graph, folder))
    model = model_of(helper.make_node("Expand", ["x", "x"], ["y"]), {"x": (TensorProto.INT64, [1])})
    assert onnx_backend.run_model(model, [np.array([2])])["y"].tolist() == [2, 2]
    assert [port.name for port in graphs[0].inputs] == ["x"]
    assert model.graph.node[0].input == ["x", "x"]


@pytest.mark.parametrize(
    ("domain", "inputs", "message"),
    [
        ("com.example", [np.zeros(2)], "no kernel is registered"),
        ("", {"x": [1.0, 0.0]}, "'y' is not a tensor"),
        ("", [helper.make_tensor("x", TensorProto.FLOAT, [1], [1])], "'y' is not a tensor"),
        ("", [[np.zeros(2), np.zeros(3)]], "'x' is not a tensor"),
        ("", [np.array(["2020"], "datetime64")], "'x' is of datetime64"),
        ("", None, "'x' is of object"),
    ],
)
def test_a_node_that_cannot_run_is_an_error(domain, inputs, message):
    with pytest.raises(nnc.Error, match=message):
        onnx_backend.run_node(helper.make_node("Optional", ["x"], ["y"], domain=domain), inputs)


def test_a_single_node_runs():
    (y,) = onnx_backend.run_node(helper.make_node("Relu", ["x"], ["y"]), [np.float16([-1, 2])])
    np.testing.assert_array_equal(y, np.float16([0, 2]), strict=True)


def test_what_it_cannot_do_is_an_error():
    model = model_of(helper.make_node("Optional", ["x"], ["y"]), {"x": (TensorProto.FLOAT, [2])})
    with pytest.raises(nnc.Error, match="Optional"):
        onnx_backend.run_model(model, [np.float32([0, 1])])
    with pytest.raises(nnc.Error, match="expected 1 input"):
        onnx_backend.run_model(model, [])
    with pytest.raises(nnc.Error, match="expected a ModelProto"):
        onnx_backend.prepare("model.onnx")
    with pytest.raises(nnc.Error, match="CUDA"):
        onnx_backend.prepare(model, "CUDA")
