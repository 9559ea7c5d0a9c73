"""The corpus on the runtime's own kernels, with no compiled artifact."""

import numpy as np
import pytest

import nnc
from tests.support import corpus
from tests.support.nnfw import Refused, Session

QUICK = {"caffe/mtcnn_pnet", "tflite/mlperf_resnet8_int8", "pitfalls/onnx_gru_linear_before_reset"}
# A case that names its outputs was recorded from the middle of its model.
BARE = corpus.names(where=lambda case: case.model.suffix == ".tflite" and not case.boundary["outputs"])


@pytest.mark.parametrize("name", corpus.in_tiers(QUICK, corpus.names()))
def test_after_packaging(name, nnfw, tmp_path):
    recording = corpus.Recording(name)
    graph = recording.load()
    results = recording.check(Session(nnfw, nnc.write_package(graph, tmp_path / "m.nnpackage")))
    if all(port.quantization for port in graph.outputs):
        np.testing.assert_equal(results, recording.check(nnc.Interpreter(graph)))


@pytest.mark.parametrize("reference", [0, 1], ids=["shared kernels", "reference kernels"])
@pytest.mark.parametrize("name", corpus.in_tiers({"tflite/mlperf_kws_hybrid", "tflite/tflm_person_detect"}, BARE))
def test_bare_tflite_file(name, reference, nnfw):
    recording = corpus.Recording(name)
    session = Session(nnfw, recording.model, REFERENCE_KERNELS=reference)
    described = recording.description
    if described["precision"] == "quantized" and "UNIDIRECTIONAL_SEQUENCE_LSTM" in described["ops"]:
        with pytest.raises(Refused, match=r"UNIDIRECTIONAL_SEQUENCE_LSTM.*only in float32"):
            session.prepare()
    else:
        recording.check(session)
