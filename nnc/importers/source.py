"""A model file as its format's reader presents it: named tensors and layers that are not yet translated."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nnc.errors import Error, require_known
from nnc.ir import DType, Extent, Quantization, Value, Variable

# A converter builds one layer from IR operators. Its positional parameters are the layer's inputs, None where one
# is omitted. Its keyword-only parameters are the attributes that it understands: any other attribute is an error,
# unless it takes **attributes and checks them itself. A keyword-only parameter called `layer` receives the Layer.
# A result of None lies on a branch that is not taken: the layers behind it are skipped.
Converter = Callable[..., Value | Sequence[Value | None]]

_USUAL_SIGNATURE = "serving_default"


def default_signature(names: Collection[str]) -> str | None:
    return next(iter(names)) if len(names) == 1 else _USUAL_SIGNATURE if _USUAL_SIGNATURE in names else None


def choose_signature(file_name: str, names: Collection[str], wanted: str | None) -> str:
    """One of a model's signatures, of which it has at least one."""
    if (chosen := default_signature(names) if wanted is None else wanted) is None:
        raise Error(f"{file_name} has several signatures", f"choose with --signature from {', '.join(sorted(names))}")
    require_known("signature", chosen, names)
    return chosen


def unary(function: Callable[[Value], Value]) -> Converter:
    """The converter of an operator without attributes, whatever other parameters `function` has."""
    return lambda x: function(x)


def binary(function: Callable[[Value, Value], Value]) -> Converter:
    return lambda a, b: function(a, b)


@dataclass(frozen=True, eq=False)
class Layer:
    kind: str  # As messages show it: "Conv (opset 13)", "CONV_2D".
    name: str
    inputs: tuple[str, ...]  # "" is an omitted input or output.
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    guards: tuple[str, ...] = ()  # Tensors that it does not read, but without which it does not run.
    joins_branches: bool = False  # It runs if any one of its inputs is taken, and receives only those.

    @property
    def needs(self) -> tuple[str, ...]:
        return self.inputs + self.guards


@dataclass(frozen=True)
class Declaration:
    """What the file says about a tensor. None is unknown."""

    shape: tuple[int | None, ...] | None = None
    dtype: DType | None = None
    quantization: Quantization | None = None
    dimension_names: tuple[str, ...] = ()  # For each axis, if the format has any; "" for an axis without.


class SourceModel(ABC):
    """Tensor names are unique. Any method may raise an `Error`; it counts against the layer that needed it."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    layers: Sequence[Layer]
    keeps_unread_inputs = True
    # For each tensor that is kept between runs, the one that replaces it after a run. It starts as its `constant`.
    variables: Mapping[str, str] = {}
    unnamed_state: Sequence[Variable] = ()  # What layers keep that is no tensor of the file. Converters add to it.
    input_names: Mapping[str, str] = {}  # For each of `inputs` that goes by another name, that name.
    ambiguous_names: Mapping[str, tuple[str, str]] = {}  # The two tensors that each may mean.

    def with_signature(self, name: str | None) -> "SourceModel":
        """The model behind one of its named interfaces; for None, behind the usual one."""
        if name is not None:
            raise Error("the model has no signatures to choose from", "leave out --signature")
        return self

    def with_input_shapes(self, shapes: Mapping[str, Sequence[Extent | str]]) -> "SourceModel":
        """The model for inputs of these shapes, where its layers depend on them. The shapes are not yet checked."""
        return self

    def default_outputs(self) -> Sequence[str]:
        return self.outputs

    def input_tensor(self, name: str) -> str:
        """The tensor that a name means as an input, whether in `inputs` or from the user."""
        return name

    def output_tensor(self, name: str) -> str:
        return name

    def output_name(self, tensor: str) -> str:
        """The inverse of `output_tensor`."""
        return tensor

    def operator_name(self, layer: Layer) -> tuple[str, str]:
        """The domain and the name by which a plugin is matched to a layer."""
        return "", layer.kind

    def plugin_attributes(self, layer: Layer, is_named: Callable[[str], bool]) -> Mapping[str, object]:
        """A layer's attributes as plain values. `is_named` tells whether the plugin asks for one."""
        return layer.attributes

    def on_real_values(self, layer: Layer, converter: Converter) -> Converter:
        """`converter`, with whatever lies between the file's tensors and the values that they stand for."""
        return converter

    def require_output_order(self, layer: Layer) -> None:
        """Raises if the file does not say which of a plugin's several results is which."""
        return

    @abstractmethod
    def declaration(self, tensor: str) -> Declaration: ...

    @abstractmethod
    def constant(self, tensor: str) -> Value | None:
        """The tensor's stored value, if it has one. It is read only when something that is kept uses it."""

    @abstractmethod
    def converter(self, layer: Layer) -> Converter:
        """Raises `Unsupported`, with the reason, if there is none."""


class BlobModel(SourceModel):
    """Caffe and Caffe2 run layers in order over named blobs, which a layer may overwrite.

    Each value becomes a tensor. The first has the blob's name; the later ones are "name#2", "name#3" and so on.
    """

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
