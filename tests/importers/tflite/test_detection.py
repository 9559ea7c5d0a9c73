"""TFLite_Detection_PostProcess against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import nnc
from nnc.errors import InvalidModel
from tests.importers.tflite.writer import Fed, Writer, assert_same, ints, table
from tests.support.corpus import Recording
from tests.support.environment import package

OPTIONS = {
    **{"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 5, "_output_quantized": True},
    **{"nms_score_threshold": 0.5, "nms_iou_threshold": 0.4},
    **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0},
}
REGULAR = {"use_regular_nms": True}
# The number of distinct scores, which is small in a quantized model, and the options.
CASES = [
    (2**20, {}),
    (16, {}),
    (16, {"num_classes": 6, "max_detections": 300, "nms_score_threshold": 0.0}),
    (2**20, {"max_classes_per_detection": 3}),
    (2**20, {"max_classes_per_detection": 7, "nms_score_threshold": 0.99}),
    (2**20, REGULAR),
    (16, REGULAR | {"max_detections": 60}),
    (16, REGULAR | {"detections_per_class": 2, "max_classes_per_detection": 2}),
    (16, REGULAR | {"nms_score_threshold": 1.5}),
]


def add_detector(writer, levels, options):
    random = np.random.default_rng(levels)
    encodings = random.normal(0, 2, (1, 200, 6)).astype(np.float32)
    scores = (random.integers(levels, size=(1, 200, 6)) / levels).astype(np.float32)
    anchors = random.uniform([0, 0, 0.2, 0.2], [1, 1, 0.5, 0.5], (200, 4)).astype(np.float32)
    packed = options if isinstance(options, bytes) else flexbuffers.Dumps(OPTIONS | options)
    operands = Fed(encodings), Fed(scores), anchors
    writer.apply("TFLite_Detection_PostProcess", *operands, results=4, customOptions=list(packed))
    return writer


def litert_results(levels, options):
    """LiteRT leaves the rows without a detection as it finds them."""
    boxes, classes, scores, count = add_detector(Writer(), levels, options).run_litert()
    per_box = 1 if "use_regular_nms" in options else (OPTIONS | options)["max_classes_per_detection"]
    rows = np.arange(scores.size)
    unused = (rows >= count[0] * per_box) | (rows % per_box >= (OPTIONS | options)["num_classes"])
    boxes[0, unused] = classes[0, unused] = scores[0, unused] = 0
    return [boxes, classes, scores, count]


@pytest.mark.parametrize(("levels", "options"), CASES)
def test_it_matches_litert(levels, options, tmp_path):
    assert_same(add_detector(Writer(), levels, options).run(tmp_path), litert_results(levels, options))


@pytest.mark.slow
def test_it_matches_litert_when_compiled(tmp_path):
    writer = Writer()
    for case in CASES:
        add_detector(writer, *case)
    with nnc.compile(writer.load(tmp_path), tmp_path / "out").session(threads=2) as session:
        assert_same(session.run(writer.arrays), [array for case in CASES for array in litert_results(*case)])


def test_quantized_operands(tmp_path):
    """As in real models, the anchors are bytes with the zero point 0."""

    def grid(scale, zero_point):
        return {"quantization": table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])}

    writer = Writer()
    encodings, scores, anchors = (ints(*s, low=1, high=256, dtype=np.uint8) for s in ((1, 99, 4), (1, 99, 6), (99, 4)))
    inputs = [writer.input(encodings, **grid(0.03, 130)), writer.input(scores, **grid(1 / 256, 0))]
    inputs.append(writer.constant(anchors.array, **grid(0.004, 0)))
    writer.graph.outputs += [writer.tensor(np.float32) for _ in range(4)]
    options = list(flexbuffers.Dumps(OPTIONS))
    writer.operator("TFLite_Detection_PostProcess", inputs, writer.graph.outputs, customOptions=options)
    assert_same(writer.run(tmp_path), writer.run_litert())


@pytest.mark.slow
def test_a_trained_detectors_tail(tmp_path):
    """On LiteRT's own raw scores, because a step in one of them reorders the detections."""
    case = Recording("tflite/coral_traffic_lstm_ssd_raw")
    path, raw = case.model, ["concat", "convert_scores"]
    litert = package("ai_edge_litert.interpreter", "ai-edge-litert")
    engine = litert.Interpreter(str(path), experimental_preserve_all_tensors=True)
    engine.allocate_tensors()
    for port, array in zip(engine.get_input_details(), case.steps[0][0], strict=True):
        engine.set_tensor(port["index"], array)
    engine.invoke()
    indices = {tensor["name"]: tensor["index"] for tensor in engine.get_tensor_details()}
    results = [name for name in indices if name.startswith("TFLite_Detection_PostProcess")]
    inputs, expected = ([engine.get_tensor(indices[name]) for name in names] for names in (raw, results))
    assert len(expected) == 4 and expected[3] > 0
    with nnc.compile(nnc.load(path, inputs=raw, outputs=results), tmp_path).session() as session:
        assert_same(session.run(inputs), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (b"\x07", "options are damaged"),
        (bytes(flexbuffers.Dumps(3)), "options are damaged"),
        ({"y_scale": "ten"}, "'y_scale' is missing, or is not a number"),
        ({"num_classes": 3}, "does not score 3 classes"),
        ({"nms_iou_threshold": 0.0}, "out of range"),
    ],
)
def test_wrong_options_are_named(options, message, tmp_path):
    with pytest.raises(InvalidModel, match=message):
        add_detector(Writer(), 16, options).load(tmp_path)
