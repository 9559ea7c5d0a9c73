"""Caffe nets: a prototxt that describes the layers, and a caffemodel that holds their weights."""

from pathlib import Path

from nnc.errors import Error
from nnc.importers import protobuf
from nnc.importers.caffe.caffemodel import is_caffemodel
from nnc.importers.caffe.model import CaffeModel
from nnc.importers.caffe.operators import CONVERTERS
from nnc.importers.source import SourceModel

_NET_FIELDS = {"layer", "layers", "input_dim", "input_shape"}
_SOLVER_FIELDS = {"base_lr", "lr_policy"}


def recognises(path: Path) -> bool:
    names = map(str.lower, protobuf.first_text_fields(path))
    return not (_NET_FIELDS | _SOLVER_FIELDS).isdisjoint(names) or is_caffemodel(path)


def read(path: Path, weights: Path | None) -> SourceModel:
    if is_caffemodel(path):
        raise Error(f"{path.name} holds a Caffe net's weights", f"name the prototxt, and add --weights {path}")
    if _SOLVER_FIELDS & protobuf.first_text_fields(path):
        raise Error(f"{path.name} describes a Caffe solver, not a net", "name the net's deploy prototxt")
    return CaffeModel(path, weights)


def supported_operators() -> list[str]:
    return sorted([*CONVERTERS, "Input"])
