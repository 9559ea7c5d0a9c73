"""Packaging a graph, and running its Circle file in LiteRT."""

import io
import zipfile
from unittest.mock import patch

import numpy as np

import nnc
from nnc.importers.tflite.file import ModelFile
from nnc.importers.tflite.model import TfliteModel
from tests.support.environment import package

MANIFEST = "metadata/MANIFEST"


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zip_bytes(files, compression=zipfile.ZIP_STORED, zip64=False):
    """With `zip64`, it has the records of an archive of more than 4 GB."""
    memory, limit = io.BytesIO(), 0 if zip64 else zipfile.ZIP64_LIMIT
    with patch("zipfile.ZIP64_LIMIT", limit), zipfile.ZipFile(memory, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return memory.getvalue()


def zipped(path, files, compression=zipfile.ZIP_STORED):
    path.write_bytes(zip_bytes(files, compression))
    return path


def ports(graph):
    return [(port.name, port.type, port.quantization) for port in (*graph.inputs, *graph.outputs)]


class Packaged:
    """A graph's package as a folder, and the graph that it imports back as, which must have the same interface."""

    def __init__(self, graph, folder, **options):
        self.path = nnc.write_package(graph, folder / "package")
        self.graph = nnc.load(self.path, **options)
        assert ports(self.graph) == ports(graph)

    @property
    def operators(self):
        return [layer.kind for layer in TfliteModel(ModelFile(self.path / "model.circle")).layers]

    def run(self, arrays):
        return nnc.Interpreter(self.graph).run(arrays)

    def run_litert(self, *runs):
        """The outputs of the last of the runs. The writer uses no operator that only Circle has."""
        litert = package("ai_edge_litert.interpreter", "ai-edge-litert")
        content = (self.path / "model.circle").read_bytes()
        engine = litert.Interpreter(
            model_content=content[:4] + b"TFL3" + content[8:],
            experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        engine.allocate_tensors()
        for arrays in runs:
            for port, array in zip(engine.get_input_details(), arrays, strict=True):
                engine.set_tensor(port["index"], array)
            engine.invoke()
        return [engine.get_tensor(port["index"]) for port in engine.get_output_details()]


def assert_close(outputs, expected):
    """Floats to within 1e-5 of the largest value, and everything else exactly."""
    for got, wanted in zip(outputs, expected, strict=True):
        if wanted.dtype.kind == "f":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5 * largest, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
