"""ONNX models."""

from nnc.importers.onnx.file import read, recognises
from nnc.importers.onnx.support import supported_operators

__all__ = ["read", "recognises", "supported_operators"]
