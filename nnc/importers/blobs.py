"""Caffe and Caffe2 run layers in order over named blobs, which a layer may overwrite. Each value becomes a tensor."""

from collections.abc import Iterable, Mapping
from typing import Any

from nnc.importers.source import Declaration, Layer, SourceModel
from nnc.ir import Value


class BlobModel(SourceModel):
    """A blob's first value has the blob's name; the later ones are "name#2", "name#3" and so on."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self._declarations: dict[str, Declaration] = {}
        self._latest: dict[str, str] = {}
        self._tensors: set[str] = set()

    def output_tensor(self, name: str) -> str:
        """As an output, a name means the blob's last value, and "name#1" its first."""
        if name not in self._latest and name.removesuffix("#1") in self._latest:
            return name.removesuffix("#1")
        return self._latest.get(name, name)

    def output_name(self, tensor: str) -> str:
        return tensor if self.output_tensor(tensor) == tensor else f"{tensor}#1"

    def declaration(self, tensor: str) -> Declaration:
        return self._declarations.get(tensor, Declaration())

    def constant(self, tensor: str) -> Value | None:
        return None

    def _append(
        self, kind: str, name: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Mapping[str, Any]
    ) -> Layer:
        read = tuple(self._latest.get(blob) or self._write(blob) for blob in inputs)
        written = tuple(map(self._write, outputs))
        self.layers.append(Layer(kind, name or next(iter(written), ""), read, written, attributes))
        return self.layers[-1]

    def _write(self, blob: str) -> str:
        tensor, version = blob, 1
        while tensor in self._tensors:
            version += 1
            tensor = f"{blob}#{version}"
        self._tensors.add(tensor)
        self._latest[blob] = tensor
        return tensor
