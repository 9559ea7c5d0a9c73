"""The trained ResNet-18, quantized by nnc and by ONNX Runtime on the same data. `pytest -s` shows the figures."""

import importlib

import numpy as np
import onnx
import pytest
from PIL import Image

import nnc
from tests.support.environment import ROOT, package, shared
from tests.support.onnx_quantizer import quantize_statically

pytestmark = pytest.mark.slow

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def crops(photos, count, seed):
    random = np.random.default_rng(seed)
    for k in range(count):
        photo = Image.open(photos[k % len(photos)]).convert("RGB")
        side = int(min(photo.size) * random.uniform(0.35, 1))
        left, top = (int(random.integers(extent - side + 1)) for extent in photo.size)
        pixels = np.asarray(photo.resize((224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))
        mirrored = pixels[:, :: random.choice([1, -1])]
        yield ((mirrored / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32)


def runtime_logits(path, images):
    runtime = package("onnxruntime", "onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    # Its fused integer kernels overflow on processors without VNNI, which would count against it.
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(path, options)
    return np.array([session.run(None, {session.get_inputs()[0].name: image})[0] for image in images])


def error(logits, exact):
    return float(np.sqrt(np.mean((logits - exact) ** 2)))


def test_it_is_a_quarter_of_the_size_and_closer_than_onnx_runtimes(tmp_path, monkeypatch):
    hub, safetensors = package("huggingface_hub", "huggingface_hub"), package("safetensors.numpy", "safetensors")
    monkeypatch.syspath_prepend(ROOT / "examples" / "resnet18")
    weights = safetensors.load_file(hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    model, source = (
        importlib.import_module("resnet_onnx").resnet_to_onnx(weights, (1, 3, 224, 224)),
        tmp_path / "a.onnx",
    )
    onnx.save(model, source)
    photos = [shared("images/grace_hopper.bmp"), shared("images/coffee.png")]
    calibration, images = list(crops(photos, 32, seed=0)), list(crops(photos, 32, seed=1))
    exact = runtime_logits(source, images)

    artifact = nnc.compile(nnc.load(source), tmp_path / "int8", quantize="int8", calibration=calibration)
    stored = (artifact.path / artifact.manifest["weights_file"]).stat().st_size
    share = stored / sum(onnx.numpy_helper.to_array(tensor).nbytes for tensor in model.graph.initializer)
    with artifact.session() as session:
        ours = error(np.array([session.run([image])[0] for image in images]), exact)

    folded = tmp_path / "folded.onnx"
    package("onnxruntime.quantization", "onnxruntime").quant_pre_process(source, folded, skip_symbolic_shape=True)
    feeds = [{model.graph.input[0].name: image} for image in calibration]
    theirs = {
        method: error(
            runtime_logits(quantize_statically(folded, tmp_path / "q.onnx", feeds, method=method), images), exact
        )
        for method in ("MinMax", "Percentile", "Entropy")
    }
    print(f"weights {share:.2%}; root mean square error of the logits: nnc {ours:.4f}, ONNX Runtime {theirs}")
    assert share <= 0.26
    assert ours <= min(theirs.values())
