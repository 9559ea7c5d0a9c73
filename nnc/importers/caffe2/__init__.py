"""Caffe2 models: a predict net of operators, and an init net that fills their weights."""

from pathlib import Path

from nnc.importers import protobuf
from nnc.importers.caffe2.model import Caffe2Model
from nnc.importers.caffe2.operators import CONVERTERS
from nnc.importers.protobuf import LENGTH_PREFIXED
from nnc.importers.source import SourceModel


def recognises(path: Path) -> bool:
    """Its first operator has an output and a type. Caffe's V1 layers have those fields too, so Caffe is asked first."""
    first_operator = protobuf.inner_keys(protobuf.first_fields(path), 2)
    is_binary = {(2, LENGTH_PREFIXED), (4, LENGTH_PREFIXED)} <= first_operator
    return is_binary or {"op.output", "op.type"} <= protobuf.first_text_fields(path)


def read(path: Path, weights: Path | None) -> SourceModel:
    return Caffe2Model(path, weights)


def supported_operators() -> list[str]:
    return sorted(CONVERTERS)
