"""Sound files of every kind that nnc reads, and how a user would hand each to it.

A subject fills a folder, and returns which files to damage. It may choose another model each time, or do
the damage itself.
"""

import io
import json
import shutil
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf import text_format
from PIL import Image

import nnc
from benchmarks import onnx_suite
from nnc.api import Pipeline
from nnc.cli import main
from nnc.importers.caffe import caffemodel
from nnc.importers.caffe2 import model as caffe2
from nnc.importers.onnx.parameters import parameter_inputs
from nnc.importers.registry import recognise
from nnc.scheduling import DeviceProfile, OperatorTime, TransferCost, fingerprint
from tests.damage.harm import LARGE_EXTENTS
from tests.importers.tflite.cases import ALL_CASES
from tests.importers.tflite.writer import model_of
from tests.support.corpus import CORPUS
from tests.support.models import DIGITS
from tests.support.seeded import reseed

_SCRATCH = TemporaryDirectory(prefix="nnc-sound-")
_LARGEST_CASE = 330_000  # Larger models only take longer.


class Sound(NamedTuple):
    files: dict[Path, type | None]  # With the message type of each binary protobuf file.
    use: Callable[[], object]


def _compile(model, options=None, **load):
    nnc.compile(nnc.load(model, **load), mkdtemp(), emit="source", **options or {})


def _model(path, message_type=None):
    return Sound({path: message_type}, partial(_compile, path))


def _command(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
        try:
            main(list(map(str, arguments)))
        except SystemExit as end:
            if end.code:
                raise nnc.Error(errors.getvalue()) from None


def _run_digits(*arguments, model=DIGITS / "digits.onnx"):
    return partial(_command, "run", model, *(["--interpreter"] if model.is_file() else []), *arguments)


@cache
def _digits():
    return nnc.load(DIGITS / "digits.onnx")


@cache
def _corpus(format):
    files = {case: [file for file in (case.model, case.weights) if file] for case in CORPUS.values()}
    small = (case for case in files if all(x.is_file() and x.stat().st_size < _LARGEST_CASE for x in files[case]))
    return [case for case in small if recognise(case.model) == format]


def _real(format, types, folder, random, as_text=False):
    """A case of the corpus. `types` gives the message types of the model and of the weights."""
    case = random.choice(_corpus(format))
    model, weights = (file and Path(shutil.copyfile(file, folder / file.name)) for file in (case.model, case.weights))
    files = {path: kind for path, kind in zip((model, weights), types(), strict=False) if path}
    if as_text:
        model.write_text(text_format.MessageToString(files[model].FromString(model.read_bytes())))
        files = {model: None}
    return Sound(files, partial(_compile, model, weights=weights, **case.boundary))


def _tensorflow_type(module, name):
    return getattr(import_module(f"tensorflow.core.{module}"), name)


@cache
def _onnx_cases():
    return [case for case in onnx_suite.all_cases() if case.is_standard]


def onnx_operator(folder, random):
    case, model = random.choice(_onnx_cases()), onnx.ModelProto()
    model.CopyFrom(case.model)
    stored = parameter_inputs(model)
    for info, array in zip(case.model.graph.input, case.inputs, strict=True):
        if info.name in stored:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), info.name))
            model.graph.input.remove(info)
    onnx.save(model, folder / "model.onnx")
    return _model(folder / "model.onnx", onnx.ModelProto)


def onnx_external(folder, random):
    path = folder / "model.onnx"
    onnx.save(onnx.load(DIGITS / "digits.onnx"), path, save_as_external_data=True, location="data", size_threshold=256)
    return Sound({path: onnx.ModelProto, folder / "data": None}, partial(_compile, path))


def tflite_operator(folder, random):
    kind, operands, options = random.choice(ALL_CASES)
    writer = model_of(kind, *operands, **options)
    inputs = [writer.graph.tensors[index] for index in writer.graph.inputs]
    if (extents := [extent for tensor in inputs for extent in tensor.shape]) and random.random() < 0.3:
        old, new = random.choice(extents), random.choice(LARGE_EXTENTS)
        for tensor in inputs:
            tensor.shape = [new if extent == old else extent for extent in tensor.shape]
        return Sound({}, partial(_compile, writer.save(folder)))
    return _model(writer.save(folder))


@cache
def _once(make):
    """A folder that `make` fills, for what is too slow to make for each trial."""
    reseed()
    make(folder := Path(mkdtemp(dir=_SCRATCH.name)))
    return folder


def _copy_of(make, folder):
    return shutil.copytree(_once(make), folder, dirs_exist_ok=True)


def _write_packages(folder):
    nnc.write_package(_digits(), folder / "zip.nnpackage")
    nnc.write_package(_digits(), folder / "folder")


def circle(folder, random):
    return _model(_copy_of(_write_packages, folder) / "folder/model.circle")


def package_zip(folder, random):
    return _model(_copy_of(_write_packages, folder) / "zip.nnpackage")


def package_folder(folder, random):
    root = _copy_of(_write_packages, folder) / "folder"
    return Sound(dict.fromkeys([root / "metadata/MANIFEST", root / "model.circle"]), partial(_compile, root))


def _write_keras(folder):
    import keras

    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential([keras.Input((6, 6, 2)), layers.Conv2D(3, 3), layers.Flatten(), layers.Dense(2, "relu")])
    for name in "model.keras", "model.h5":
        model.save(folder / name)
    model.export(folder / "saved", verbose=False)


def keras_file(folder, random):
    return _model(_copy_of(_write_keras, folder) / random.choice(["model.keras", "model.h5"]))


def saved_model(folder, random):
    root = _copy_of(_write_keras, folder) / "saved"
    graph = {root / "saved_model.pb": _tensorflow_type("protobuf.saved_model_pb2", "SavedModel")}
    return Sound(graph | dict.fromkeys(sorted(root.glob("variables/*"))), partial(_compile, root))


def _write_artifact(folder):
    nnc.compile(_digits(), folder, weights_mode="file")


def artifact(folder, random):
    """Not the library: damaged machine code can do anything."""
    file = _copy_of(_write_artifact, folder) / random.choice(["manifest.json"] * 4 + ["model_weights.bin"])
    return Sound({file: None}, _run_digits("--input", DIGITS / "seven.png", "--scale", "1/255", model=folder))


def _write_profile(folder):
    graph = Pipeline.of().prepare(_digits())
    times = tuple(OperatorTime(node.name, node.op.kind, 1e-3, 1e-4) for node in graph.nodes)
    DeviceProfile(
        fingerprint(graph), Pipeline.of().target.name, "float32", 1, "GPU", TransferCost(1e-6, 1e9), times
    ).write(folder / "p.json")


def profile(folder, random):
    path = _copy_of(_write_profile, folder) / "p.json"
    if random.random() < 0.3:
        times = {name: {"0": [[1000, 50], [90_000, 700]]} for name in ("Conv2D", "FullyConnected")}
        path.write_text(json.dumps({"cpu": times, "acl_cl": times}))
    return Sound({path: None}, partial(_compile, DIGITS / "digits.onnx", {"backend": "hetero", "profile": path}))


def config(folder, random):
    path, name = folder / "nnc.toml", _digits().inputs[0].name
    shape = "x".join(map(str, _digits().inputs[0].shape))
    path.write_text(
        f'version = 1\nscale = "1/255"\nmean = [0]\ndisable = ["winograd"]\ninput-shape = {{ {name} = "{shape}" }}\n'
        f'[run]\ntop-k = 3\nlabels = "{DIGITS / "labels.txt"}"\n[compile]\nname = "digits"\n'
    )
    return Sound({path: None}, _run_digits("--config", path, "--input", DIGITS / "seven.png"))


def labels(folder, random):
    path = Path(shutil.copy(DIGITS / "labels.txt", folder))
    return Sound({path: None}, _run_digits("--labels", path, "--scale", "1/255", "--input", DIGITS / "seven.png"))


def _sample(folder, random):
    path = (
        folder
        / f"sample.{random.choice(['npy', 'npy', 'npz', 'npz', 'png', 'jpg', 'bmp', 'gif', 'tif', 'webp', 'ppm'])}"
    )
    array = np.ones(_digits().inputs[0].shape, np.float32)
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix == ".npz":
        np.savez_compressed(path, array)
    else:
        Image.open(DIGITS / "seven.png").convert("RGB").save(path)
    return path


def input_tensor(folder, random):
    path = _sample(folder, random)
    return Sound({path: None}, _run_digits("--scale", "1/255", "--input", path))


def calibration(folder, random):
    options = {"quantize": "int8", "calibration": nnc.Calibration(folder, scale=1 / 255)}
    return Sound({_sample(folder, random): None}, partial(_compile, DIGITS / "digits.onnx", options))


_graph_def = partial(_real, "tensorflow", lambda: [_tensorflow_type("framework.graph_pb2", "GraphDef")])
_caffe2 = partial(_real, "caffe2", lambda: [caffe2.net_type()] * 2)

SELF_CONTAINED = {
    each.__name__.replace("_", "-"): each
    for each in (
        *(onnx_operator, onnx_external, tflite_operator, circle, package_zip, package_folder, saved_model, keras_file),
        *(artifact, profile, config, labels, input_tensor, calibration),
    )
}
FROM_CORPUS = {
    "onnx": partial(_real, "onnx", lambda: [onnx.ModelProto]),
    "tflite": partial(_real, "tflite", lambda: [None]),
    "graph-def": _graph_def,
    "graph-def-text": partial(_graph_def, as_text=True),
    "caffe": partial(_real, "caffe", lambda: [None, caffemodel.net_type()]),
    "caffe2": _caffe2,
    "caffe2-text": partial(_caffe2, as_text=True),
}
SUBJECTS = SELF_CONTAINED | FROM_CORPUS
