"""Layers and whole nets with seeded weights, against OpenCV 4's Caffe importer."""

import numpy as np
import pytest

import nnc
from tests.support.caffe_models import seeded_caffemodel
from tests.support.environment import shared

pytestmark = pytest.mark.slow

# Type and parameters. Each reads x [2, 4, 9, 10], and with a "+" also its square.
LAYERS = [
    "Convolution convolution_param { num_output: 6 kernel_h: 3 kernel_w: 2 pad_h: 1 pad_w: 0 stride: 2 group: 2 }",
    "Convolution convolution_param { num_output: 3 kernel_size: 3 dilation: 2 pad: 2 bias_term: false }",
    "Deconvolution convolution_param { num_output: 6 kernel_size: 4 stride: 2 pad: 1 group: 2 }",
    "Pooling pooling_param { pool: AVE kernel_size: 3 stride: 2 pad: 1 }",
    "Pooling pooling_param { pool: AVE kernel_size: 3 stride: 2 }",
    "Pooling pooling_param { kernel_size: 2 stride: 2 pad: 1 }",
    "Pooling pooling_param { kernel_size: 2 stride: 2 ceil_mode: false }",
    "Pooling pooling_param { pool: AVE global_pooling: true }",
    "LRN lrn_param { local_size: 3 alpha: 0.5 }",
    "LRN lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }",
    "InnerProduct inner_product_param { num_output: 5 axis: 2 }",
    "BatchNorm batch_norm_param { eps: 0.1 }",
    "Scale scale_param { bias_term: true }",
    "Normalize norm_param { across_spatial: false channel_shared: false }",
    "MVN mvn_param { across_channels: true }",
    "PReLU ",
    "ReLU relu_param { negative_slope: 0.1 }",
    "Power power_param { power: 2 scale: 0.5 shift: -1 }",
    "Exp exp_param { base: 2 scale: 0.5 shift: 1 }",
    "BNLL ",
    "ELU ",
    "Softmax softmax_param { axis: 2 }",
    "Flatten flatten_param { axis: 1 end_axis: 2 }",
    "Reshape reshape_param { shape { dim: 0 dim: -1 dim: 3 } axis: 1 }",
    "Permute permute_param { order: [0, 2, 3, 1] }",
    "ShuffleChannel shuffle_channel_param { group: 2 }",
    "Interp interp_param { height: 13 width: 7 }",
    "+Eltwise eltwise_param { coeff: 2 coeff: -1 }",
    "+Eltwise eltwise_param { operation: MAX }",
    "+Concat concat_param { axis: 3 }",
    """+PriorBox prior_box_param { min_size: 3 max_size: 6 aspect_ratio: 2 aspect_ratio: 3 flip: true clip: true
        variance: [0.1, 0.1, 0.2, 0.2] offset: 0.5 }""",
]


def compare(prototxt, tmp_path, compiled=False):
    cv2 = pytest.importorskip("cv2")
    if not hasattr(cv2.dnn, "readNetFromCaffe"):
        pytest.skip("OpenCV 5 reads no Caffe models: pip install 'opencv-python-headless<5'")
    weights = seeded_caffemodel(prototxt, tmp_path / "weights")
    graph = nnc.load(prototxt, weights=weights if weights.stat().st_size else None)
    x = np.random.default_rng(1).standard_normal(graph.inputs[0].shape, np.float32)
    reference = cv2.dnn.readNetFromCaffe(str(prototxt), str(weights))
    reference.setInput(x)
    if not compiled:
        return nnc.Interpreter(graph).run([x])[0], reference.forward()
    with nnc.compile(graph, tmp_path / "out").session() as session:
        return session.run([x])[0], reference.forward()


@pytest.mark.parametrize("layer", LAYERS)
def test_layer(layer, tmp_path):
    kind, _, parameters = layer.partition(" ")
    square = 'layer { name: "s" type: "Power" bottom: "x" top: "s" power_param { power: 2 } }'
    before, bottoms = (square, '["x", "s"]') if kind[0] == "+" else ("", '"x"')
    (tmp_path / "net").write_text(
        f'input: "x" input_dim: [2, 4, 9, 10] {before}\n'
        f'layer {{ name: "y" type: "{kind.lstrip("+")}" bottom: {bottoms} top: "y" {parameters} }}'
    )
    np.testing.assert_allclose(*compare(tmp_path / "net", tmp_path), rtol=1e-5, atol=1e-5, strict=True)


def test_a_scale_by_pooled_channels(tmp_path):
    pool = 'layer { name: "s" type: "Pooling" bottom: "x" top: "s" pooling_param { pool: AVE global_pooling: true } }'
    scale = 'layer { name: "y" type: "Scale" bottom: ["x", "s"] top: "y" scale_param { axis: 0 } }'
    (tmp_path / "net").write_text(f'input: "x" input_dim: [2, 4, 9, 10] {pool} {scale}')
    np.testing.assert_allclose(*compare(tmp_path / "net", tmp_path), rtol=1e-5, atol=1e-5, strict=True)


def test_the_mask_of_a_pool(tmp_path):
    pool = 'type: "Pooling" bottom: "x" top: ["s", "mask"] pooling_param { kernel_size: 3 stride: 2 pad: 1 }'
    both = 'layer { name: "y" type: "Concat" bottom: ["s", "mask"] top: "y" }'
    (tmp_path / "net").write_text(f'input: "x" input_dim: [2, 4, 9, 10] layer {{ name: "s" {pool} }} {both}')
    np.testing.assert_array_equal(*compare(tmp_path / "net", tmp_path), strict=True)


def ssd(images, location_sets, detection):
    """Three classes, and four boxes around each of 5x6 places."""
    heads = "".join(
        f"""layer {{ name: "{name}" type: "Convolution" bottom: "x" top: "{name}_map"
                convolution_param {{ num_output: {4 * channels} kernel_size: 1 }} }}
            layer {{ name: "{name}_last" type: "Permute" bottom: "{name}_map" top: "{name}_last"
                permute_param {{ order: [0, 2, 3, 1] }} }}
            layer {{ name: "{name}_flat" type: "Flatten" bottom: "{name}_last" top: "{name}_flat" }}"""
        for name, channels in (("loc", 4 * location_sets), ("conf", 3))
    )
    return f"""input: "x" input_dim: [{images}, 8, 5, 6] {heads}
        layer {{ name: "priors" type: "PriorBox" bottom: "loc_map" bottom: "x" top: "priors" prior_box_param {{
            min_size: 2 max_size: 3 aspect_ratio: 2 flip: true clip: false variance: [0.1, 0.1, 0.2, 0.2] }} }}
        layer {{ name: "y" type: "DetectionOutput" bottom: ["loc_flat", "conf_flat", "priors"] top: "y"
            detection_output_param {{ num_classes: 3 share_location: {location_sets == 1:d} {detection} }} }}"""


@pytest.mark.parametrize(
    ("images", "location_sets", "code", "top_k", "keep", "background", "compiled"),
    [
        (1, 1, "CENTER_SIZE", 30, 20, 0, True),
        (2, 1, "CENTER_SIZE", 400, 200, 1, False),
        (2, 3, "CORNER", 15, 20, 0, True),
        (1, 3, "CENTER_SIZE", 400, 20, -1, False),
        (1, 1, "CENTER_SIZE clip: 1", 400, 100, 0, False),
    ],
)
def test_detection_output(images, location_sets, code, top_k, keep, background, compiled, tmp_path):
    detection = f"""code_type: {code} keep_top_k: {keep} background_label_id: {background} confidence_threshold: 0.25
        nms_param {{ nms_threshold: 0.45 top_k: {top_k} }}"""
    (tmp_path / "net").write_text(ssd(images, location_sets, detection))
    got, expected = compare(tmp_path / "net", tmp_path, compiled)
    assert np.count_nonzero(expected[..., 2]) >= 20
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", ["alexnet", "inception_v3", "mobilenet_v1", "mobilenet_v2"])
def test_topology(name, tmp_path):
    got, expected = compare(shared(f"topologies/{name}.prototxt"), tmp_path, compiled=True)
    assert expected.max() < 0.9 and expected.max() > 1.2 * expected.min(), "the seeded net says too little"
    np.testing.assert_allclose(got, expected.reshape(got.shape), rtol=1e-3)
