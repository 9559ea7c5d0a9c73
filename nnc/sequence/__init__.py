"""From a graph to the order of its calls and the place of every tensor."""

from nnc.sequence.model import ALIGNMENT, CallFunction, CreateTemp, DestroyTemp, Sequence, Storage, Tensor, Transpose

__all__ = ["ALIGNMENT", "CallFunction", "CreateTemp", "DestroyTemp", "Sequence", "Storage", "Tensor", "Transpose"]
