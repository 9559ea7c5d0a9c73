"""Prototxts and caffemodels in their several forms, and what is wrong with them."""

import numpy as np
import pytest

import nnc
from benchmarks.caffe_files import write_caffemodel
from nnc.importers.caffe.caffemodel import net_type
from tests.support.damage import load_damaged

X = np.float32([1, -2, 3, -4]).reshape(1, 2, 1, 2)
INPUT = 'input: "x"\ninput_shape { dim: [1, 2, 1, 2] }\n'
IN_PLACE = """
layer { name: "double" type: "Power" bottom: "x" top: "y" power_param { scale: 2 } }  # é
layer { name: "relu" type: "ReLU" bottom: "y" top: "y" }
"""
DENSE = 'layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y" inner_product_param { num_output: 1 } }'


@pytest.fixture
def load(tmp_path):
    def load(text, blobs=None, encoding="utf-8", **options):
        (tmp_path / "net").write_text(text, encoding, newline="\r\n")
        weights = blobs and write_caffemodel(tmp_path / "weights", blobs)
        return nnc.load(tmp_path / "net", weights=weights, **options)

    return load


def run(graph):
    return [array.ravel().tolist() for array in nnc.Interpreter(graph).run([X])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_text_as_people_save_it(encoding, load):
    assert run(load("# A net.\n" + INPUT + IN_PLACE, encoding=encoding)) == [[2, 0, 6, 0]]


@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_letter_case_does_not_count(case, load):
    pool = 'layer { type: "Pooling" bottom: "y" top: "z" pooling_param { pool: AVE global_pooling: true } }'
    assert run(load(case(INPUT + IN_PLACE + pool))) == [[1, 3]]


@pytest.mark.parametrize(
    "declaration",
    [
        'input: "x" input_dim: 1 input_dim: 2 input_dim: 1 input_dim: 2',
        "layer: < type: 'Input', top: 'x'; input_param { shape: { dim: 1 dim: 2 dim: 1 dim: 2 } } >",
    ],
)
def test_input_declarations(declaration, load):
    assert [(port.name, port.shape) for port in load(declaration + IN_PLACE).inputs] == [("x", X.shape)]


def test_a_name_means_the_first_value_going_in_and_the_last_going_out(load):
    assert run(load(INPUT + IN_PLACE, inputs=["y"], outputs=["y"], input_shapes={"y": X.shape})) == [[1, 0, 3, 0]]
    assert run(load(INPUT + IN_PLACE, outputs=["y#1", "y"])) == [[2, -4, 6, -8], [2, 0, 6, 0]]


def test_only_the_test_phase_is_imported(load):
    training = """
        layer { type: "SoftmaxWithLoss" bottom: "y" top: "loss" include { phase: TRAIN } }
        layer { type: "TanH" bottom: "y" top: "y" exclude { phase: TEST } }
        layer { type: "TanH" bottom: "y" top: "y" include { stage: "val" } }"""
    assert run(load(INPUT + IN_PLACE + training)) == [[2, 0, 6, 0]]


def test_segnets_way_down_and_up(load):
    net = """
        layer { name: "bn" type: "BN" bottom: "x" top: "x" bn_param { bn_mode: INFERENCE scale_filler { value: 1 } } }
        layer { type: "Pooling" bottom: "x" top: ["small", "mask"] pooling_param { kernel_size: 2 stride: 2 } }
        layer { type: "Upsample" bottom: ["small", "mask"] top: "y" upsample_param { scale: 2 pad_out_h: true } }"""
    blobs = {"bn": [np.float32([2, -1]).reshape(1, 2, 1, 1), np.float32([1, 3]).reshape(1, 2, 1, 1)]}
    assert run(load(INPUT + net, blobs, outputs=["y", "mask"])) == [[3, 0, 0, 7], [0, 1]]
    with pytest.raises(nnc.Error, match="bn_mode: INFERENCE"):
        load(INPUT + net.replace("INFERENCE", "LEARN"), blobs)


def test_axpy_scales_its_second_input(load):
    net = """layer { type: "Pooling" bottom: "x" top: "s" pooling_param { global_pooling: true } }
        layer { type: "Axpy" bottom: ["s", "y", "x"] top: "z" }"""
    assert run(load(INPUT + IN_PLACE + net)) == [[3, -2, 21, -4]]


def test_a_pyramid_of_pools(load):
    pyramid = 'layer { name: "y" type: "SPP" bottom: "x" top: "y" spp_param { pyramid_height: 2 } }'
    graph = load(INPUT + pyramid, input_shapes={"x": (1, 1, 3, 4)})
    (y,) = nnc.Interpreter(graph).run([np.arange(12, dtype=np.float32).reshape(1, 1, 3, 4)])
    assert y.tolist() == [[11, 1, 3, 9, 11]]


def test_v1_layers_with_four_dimensional_blobs(tmp_path):
    text = DENSE.replace("layer", "layers").replace('"InnerProduct"', "INNER_PRODUCT blobs_lr: 1 blobs_lr: 2")
    (tmp_path / "net").write_text(INPUT + text)
    stored = net_type()()
    layer = stored.layers.add(name="fc")
    layer.blobs.add(num=1, channels=1, height=1, width=4, data=[1, 10, 100, 1000])
    layer.blobs.add(num=1, channels=1, height=1, width=1, data=[0.5])
    (tmp_path / "weights").write_bytes(stored.SerializeToString())
    assert run(nnc.load(tmp_path / "net", weights=tmp_path / "weights")) == [[-3718.5]]


@pytest.mark.parametrize(
    ("layer", "blobs", "expected"),
    [
        ('"Slice" top: "z" slice_param { axis: -1 slice_point: 1 }', [], [[-2, -4], [1, 3]]),
        ('"Tile" tile_param { axis: 3 tiles: 2 }', [], [[1, -2, 1, -2, 3, -4, 3, -4]]),
        ('"Reduction" reduction_param { operation: ASUM axis: 2 coeff: 2 }', [], [[6, 14]]),
        ('"ArgMax" argmax_param { out_max_val: true }', [], [[2, 3]]),
        ('"ArgMax" argmax_param { out_max_val: true top_k: 3 }', [], [[2, 0, 1, 3, 1, -2]]),
        ('"Threshold" threshold_param { threshold: 1 }', [], [[0, 0, 1, 0]]),
        ('"Bias" bias_param { axis: 3 }', [[10, 20]], [[11, 18, 13, 16]]),
        ('"Scale" bottom: "x" scale_param { axis: 0 }', [], [[1, 4, 9, 16]]),
        ('"Dropout" dropout_param { dropout_ratio: 0.75 scale_train: false }', [], [[0.25, -0.5, 0.75, -1]]),
        ('"Upsample" upsample_param { scale: 2 }', [], [[1, 1, -2, -2] * 2 + [3, 3, -4, -4] * 2]),
    ],
)
def test_layer(layer, blobs, expected, load):
    assert run(load(f'{INPUT} layer {{ name: "a" bottom: "x" type: {layer} top: "y" }}', {"a": blobs})) == expected


@pytest.mark.parametrize(
    ("text", "blobs", "message"),
    [
        (DENSE, None, "name the caffemodel with --weights"),
        (DENSE, {"other": [[1]]}, "has 0 under its name"),
        (DENSE, {"fc": [np.ones((2, 2)), [1]]}, r"has the shape \[2, 2\] in the caffemodel, but needs \[1, 4\]"),
        (IN_PLACE.replace("scale: 2", "scale: 2 cap: 3"), None, "unsupported attribute 'cap'"),
        (IN_PLACE.replace("power_param", "quantization_param"), None, "unsupported attribute 'quantization_param'"),
        (IN_PLACE.replace("scale: 2", "scale: 2 scale: 3"), None, "'scale' cannot be"),
        (
            IN_PLACE.replace('"ReLU"', '"Proposal" odd_param { a { b: C } }'),
            None,
            r"(?s)on the data.*--outputs y#1",
        ),
        (IN_PLACE.replace('"Power"', '"Data"'), None, "--inputs"),
        (IN_PLACE[:40], None, "damaged or cut short: 4:"),
        (IN_PLACE.replace("scale", "scael"), None, "did you mean 'scale'"),
        (IN_PLACE.replace("power_param", "powr_param"), None, "did you mean 'power_param'"),
        (IN_PLACE.replace('"Power"', '"Powre"'), None, "did you mean 'Power'"),
        (IN_PLACE.replace("layer", "layr"), None, "did you mean 'layer'"),
        ('input: "z" input_shape { dims: 1 }', None, "only field is 'dim'"),
        ("layer: 3", None, "wrong type"),
        ("layers { layer { name: 'old' } }", None, "V0"),
    ],
)
def test_refusals(text, blobs, message, load):
    with pytest.raises(nnc.Error, match=message):
        load(INPUT + text, blobs)


def test_the_wrong_file_is_explained(load, tmp_path):
    with pytest.raises(nnc.Error, match="name the prototxt"):
        nnc.load(write_caffemodel(tmp_path / "weights", {"fc": [[1]]}))
    with pytest.raises(nnc.Error, match="solver"):
        load('net: "train.prototxt"\nbase_lr: 0.01')
    with pytest.raises(nnc.Error, match="is not a caffemodel"):
        (tmp_path / "net").write_text(INPUT + DENSE)
        nnc.load(tmp_path / "net", weights=tmp_path / "net")


def test_damage_never_escapes_as_a_raw_exception(tmp_path):
    net, weights = tmp_path / "net", write_caffemodel(tmp_path / "weights", {"fc": [np.ones((1, 4)), [1]]})
    net.write_text(INPUT + IN_PLACE + DENSE)
    load_damaged(net.read_bytes(), tmp_path / "damaged", 200, weights=weights)
    load_damaged(weights.read_bytes(), weights, 100, model=net, weights=weights)
