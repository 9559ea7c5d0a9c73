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


def compare(prototxt, tmp_path):
    cv2 = pytest.importorskip("cv2")
    if not hasattr(cv2.dnn, "readNetFromCaffe"):
        pytest.skip("OpenCV 5 reads no Caffe models: pip install 'opencv-python-headless<5'")
    weights = seeded_caffemodel(prototxt, tmp_path / "weights")
    graph = nnc.load(prototxt, weights=weights)
    x = np.random.default_rng(1).standard_normal(graph.inputs[0].shape, np.float32)
    reference = cv2.dnn.readNetFromCaffe(str(prototxt), str(weights))
    reference.setInput(x)
    (got,) = nnc.Interpreter(graph).run([x])
    return got, reference.forward()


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


@pytest.mark.parametrize("name", ["alexnet", "inception_v3", "mobilenet_v1", "mobilenet_v2"])
def test_topology(name, tmp_path):
    got, expected = compare(shared(f"topologies/{name}.prototxt"), tmp_path)
    assert expected.max() < 0.9 and expected.max() > 1.2 * expected.min(), "the seeded net says too little"
    np.testing.assert_allclose(got, expected.reshape(got.shape), rtol=1e-3)
