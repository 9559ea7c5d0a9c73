"""Whole networks, compiled, against their own frameworks."""

import numpy as np
import onnx
import pytest

import nnc
from benchmarks.accuracy import nnc_limit, relative_error
from benchmarks.nets import DEFAULT_FOLDER, INT8_SUFFIX, NETS
from benchmarks.peers import FRAMEWORKS
from benchmarks.workloads import MINILM, build_if_missing, named_workload
from nnc.api import Pipeline
from tests.support.devices import emulator
from tests.support.environment import ROOT, package, shared

pytestmark = pytest.mark.slow

INT8_NETS = [name for name in NETS if name.endswith(INT8_SUFFIX)]


def error_of(path, format, inputs, folder, disable, input_shapes=None):
    reference = FRAMEWORKS[format].open(path, inputs, 1)
    reference.run()
    with nnc.compile(nnc.load(path, input_shapes=input_shapes), folder, disable=disable).session(threads=2) as session:
        error = relative_error(session.run(inputs), reference.outputs())
    print(f"{path.name} without {disable}: {error:.1e}")
    return error


def standard_net(name, source):
    workload = named_workload(name, source, DEFAULT_FOLDER)
    if not workload.files[source].exists():
        package("tensorflow", "'.[benchmark]'")
        build_if_missing(workload, DEFAULT_FOLDER)
    return workload


@pytest.mark.parametrize("source", FRAMEWORKS)
@pytest.mark.parametrize("name", [name for name in NETS if name not in INT8_NETS])
def test_direct_kernels_match_the_framework(name, source, tmp_path):
    workload, disable = standard_net(name, source), ["winograd"]
    inputs = workload.inputs(workload.load())
    assert error_of(workload.files[source], source, inputs, tmp_path, disable) <= nnc_limit(disable)


@pytest.mark.parametrize("name", INT8_NETS)
def test_integer_kernels_give_the_interpreters_bits(name, tmp_path):
    workload = standard_net(name, "tflite")
    inputs = workload.inputs(graph := workload.load())
    (expected,) = nnc.Interpreter(graph).run(inputs)
    assert len(np.unique(expected)) > 50
    with nnc.compile(graph, tmp_path).session(threads=2) as session:
        np.testing.assert_array_equal(session.run(inputs)[0], expected, strict=True)


@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet50"])
def test_float16_takes_about_half_the_instructions(name, tmp_path):
    emulator(target := "raspberry-pi-5")
    workload = standard_net(name, "tflite")
    inputs = workload.inputs(graph := workload.load())
    single, half = (
        nnc.compile(graph, tmp_path / x, target=target, cpu_precision=x).count_instructions(inputs)
        for x in ("float32", "float16")
    )
    print(f"{name}: {single:,} instructions in float32, and {half:,} in float16")
    assert half <= 0.65 * single


@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "x86-64-v4", "aarch64"])
@pytest.mark.parametrize("name", NETS)
def test_the_arena_is_within_a_tenth_of_the_live_bytes(name, target):
    arena = Pipeline.of(target=target).lower(standard_net(name, "tflite").load()).arena
    print(f"{name} for {target}: {arena.size / arena.peak_live_bytes:.3f}")
    assert arena.size <= 1.1 * arena.peak_live_bytes


def test_a_transformer_matches_onnx_runtime(tmp_path):
    package("huggingface_hub", "huggingface_hub")
    net = named_workload(MINILM, "onnx", DEFAULT_FOLDER)
    assert error_of(net.files["onnx"], "onnx", net.sample, tmp_path, [], net.input_shapes) <= 1e-5


@pytest.mark.parametrize("model", ["resnet18", "resnet50"])
def test_winograd_is_accurate_on_trained_weights(model, tmp_path, monkeypatch):
    hub, safetensors = package("huggingface_hub", "huggingface_hub"), package("safetensors.numpy", "safetensors")
    monkeypatch.syspath_prepend(ROOT / "examples" / "resnet18")
    import classify

    repository = f"timm/{model}.a1_in1k"
    config = classify.fetch_config(repository)["pretrained_cfg"]
    image = np.ascontiguousarray(classify.preprocess(shared("images/grace_hopper.bmp"), config))
    weights = safetensors.load_file(hub.hf_hub_download(repository, "model.safetensors"))
    onnx.save(classify.resnet_to_onnx(weights, image.shape), tmp_path / "net.onnx")
    assert error_of(tmp_path / "net.onnx", "onnx", [image], tmp_path / "net", []) <= nnc_limit([])
