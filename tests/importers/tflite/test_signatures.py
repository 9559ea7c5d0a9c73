"""Choosing a signature, and its names beside the tensors' own."""

import numpy as np
import pytest

import nnc
from nnc.tensor_files.arrays import read_inputs
from nnc.tensor_files.pictures import Preprocessing
from tests.importers.tflite.writer import Fed, Writer, table
from tests.support.environment import package

A, B = np.float32([[1, 2]]), np.float32([[10, 30]])
INPUTS, OUTPUTS = {"b": 1, "a": 0}, {"negated": 3, "result": 2}


def save(folder, inputs=INPUTS, outputs=OUTPUTS, **kinds):
    """A subgraph for each signature. It computes t2 from t0 and t1, and negates that into t3."""
    writer = Writer()
    writer.model.subgraphs, writer.model.signatureDefs = [], []
    for index, (key, kind) in enumerate(kinds.items()):
        writer.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        writer.apply(kind, Fed(A), Fed(B), shape=A.shape)
        writer.graph.outputs.append(writer.tensor(np.float32, A.shape))
        writer.operator("NEG", [2], [3])
        ins, outs = ([table("TensorMap", name=n, tensorIndex=k) for n, k in each.items()] for each in (inputs, outputs))
        signature = table("SignatureDef", signatureKey=key, subgraphIndex=index, inputs=ins, outputs=outs)
        writer.model.subgraphs.append(writer.graph)
        writer.model.signatureDefs.append(signature)
    return writer.save(folder)


def first(graph, arrays=(A, B)):
    return nnc.Interpreter(graph).run(arrays)[0].tolist()


def names(graph):
    return [port.name for port in (*graph.inputs, *graph.outputs)]


def test_the_default_is_serving_default_or_the_only_one(tmp_path):
    assert first(nnc.load(save(tmp_path, add="ADD", serving_default="SUB"))) == [[-9, -28]]
    assert first(nnc.load(save(tmp_path, add="ADD", serving_default="SUB"), signature="add")) == [[11, 32]]
    assert first(nnc.load(save(tmp_path, times="MUL"))) == [[10, 60]]


def test_several_without_a_default_are_named(tmp_path):
    path = save(tmp_path, add="ADD", times="MUL")
    with pytest.raises(nnc.Error, match="--signature from add, times"):
        nnc.load(path)
    with pytest.raises(nnc.Error, match="did you mean 'times'"):
        nnc.load(path, signature="time")
    assert first(nnc.load(path, signature="times")) == [[10, 60]]


def test_ports_have_the_signatures_names_in_the_subgraphs_order(tmp_path):
    assert names(nnc.load(save(tmp_path, s="SUB"))) == ["a", "b", "result", "negated"]
    assert names(nnc.load(save(tmp_path, {"a": 0, "stale": 2}, {"stale": 9}, s="SUB"))) == ["a", "t1", "t2", "t3"]


@pytest.mark.parametrize(("a", "b", "result", "negated"), [("a", "b", "result", "negated"), ("t0", "t1", "t2", "t3")])
def test_both_names_work_at_load_time(a, b, result, negated, tmp_path):
    path = save(tmp_path, s="SUB")
    graph = nnc.load(path, input_shapes={a: (2, 2)}, constants={b: 1}, outputs=[negated])
    assert names(graph) == ["a", negated] and first(graph, {a: np.vstack([A, B])}) == [[0, -1], [-9, -29]]
    assert first(nnc.load(path, inputs=[b, a]), {"a": A, "t1": B}) == [[-9, -28]]
    assert first(nnc.load(path, inputs=[result], outputs=[negated]), [A]) == [[-1, -2]]


def test_both_names_feed_a_compiled_model(tmp_path):
    artifact = nnc.compile(nnc.load(save(tmp_path, s="SUB")), tmp_path / "out")
    np.save(tmp_path / "a.npy", A)
    np.savez(tmp_path / "both.npz", t1=B, a=A)
    with artifact.session() as session:
        assert session.run({"t1": B, "a": A})[0].tolist() == [[-9, -28]]
        with pytest.raises(nnc.Error, match="given twice"):
            session.run({"t0": A, "a": A, "b": B})
    for files in [f"{tmp_path}/both.npz"], [f"b={tmp_path}/both.npz", f"t0={tmp_path}/a.npy"]:
        np.testing.assert_array_equal(read_inputs(files, artifact.inputs, Preprocessing()), [A, B])


def test_a_name_that_two_tensors_claim_is_refused(tmp_path):
    path = save(tmp_path, outputs={"t2": 3}, s="SUB")
    assert names(nnc.load(path)) == ["a", "b", "t2_2", "t2"]
    with pytest.raises(nnc.Error, match="write 't3' for the signature's, or 't2_2'"):
        nnc.load(path, outputs=["t2"])


def test_verify_runs_the_same_signature(tmp_path):
    package("ai_edge_litert.interpreter", "ai-edge-litert")
    path = save(tmp_path, outputs={"a": 2, "negated": 3}, serving_default="ADD", times="MUL")
    report = nnc.verify(nnc.load(path, signature="times", constants={"b": B}))
    assert report.passed and any("LiteRT" in comparison.reference for comparison in report.comparisons)
