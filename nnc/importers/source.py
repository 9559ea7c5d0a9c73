"""A model file as its format's reader presents it: named tensors and layers that are not yet translated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nnc.ir import DType, Value

# A converter builds one layer from IR operators. Its positional parameters are the layer's inputs, None where one
# is omitted. Its keyword-only parameters are the attributes that it understands: any other attribute is an error,
# unless it takes **attributes and checks them itself. A keyword-only parameter called `layer` receives the Layer.
Converter = Callable[..., Value | Sequence[Value]]


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str  # As messages show it: "Conv (opset 13)", "CONV_2D".
    name: str
    inputs: tuple[str, ...]  # "" is an omitted input or output.
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Declaration:
    """What the file says about a tensor. None is unknown."""

    shape: tuple[int | None, ...] | None = None
    dtype: DType | None = None


class SourceModel(ABC):
    """Tensor names are unique. Any method may raise an `Error`; it counts against the layer that needed it."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    layers: Sequence[Layer]

    @abstractmethod
    def declaration(self, tensor: str) -> Declaration: ...

    @abstractmethod
    def constant(self, tensor: str) -> Value | None:
        """The tensor's stored value, if it has one. It is read only when something that is kept uses it."""

    @abstractmethod
    def converter(self, layer: Layer) -> Converter:
        """Raises `Unsupported`, with the reason, if there is none."""
