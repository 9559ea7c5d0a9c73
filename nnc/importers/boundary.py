"""The edge of an imported graph: which tensors go in and out, and with which shapes and quantization."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import numpy.typing as npt

from nnc.errors import Error, shell_word, unknown_name
from nnc.importers.dimensions import Dimensions, shape_pattern, shape_text
from nnc.importers.source import Declaration, Layer, SourceModel
from nnc.importers.state import matching
from nnc.importers.unfixed import unfixed_error
from nnc.ir import (
    FLOAT32,
    Extent,
    Graph,
    Node,
    Quantization,
    Shape,
    Size,
    TensorType,
    Value,
    constant,
    limits,
    placeholder,
)
from nnc.ops import Dequantize, Quantize, Reshape, Transpose, slice_axes
from nnc.ops.quantizing import Grid


@dataclass(frozen=True)
class Boundary:
    """The user's wishes, as `nnc.load` takes them."""

    input_shapes: Mapping[str, Sequence[Extent | str]] = field(default_factory=dict)
    constants: Mapping[str, npt.ArrayLike] = field(default_factory=dict)
    inputs: Sequence[str] | None = None
    outputs: Sequence[str] | None = None
    signature: str | None = None
    sizes: Mapping[str, object] = field(default_factory=dict)
    state: Mapping[str, str] = field(default_factory=dict)
    last_position: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.state, Mapping) or not all(isinstance(x, str) for y in self.state.items() for x in y):
            raise Error(f"`state` must be a dict from the names of inputs to those of outputs, not {self.state!r}")


def tensor_names(model: SourceModel) -> dict[str, None]:
    tensors = dict.fromkeys([*model.inputs, *(name for layer in model.layers for name in layer.outputs if name)])
    return tensors | dict.fromkeys(map(model.input_tensor, model.inputs))


def check_names(model: SourceModel, boundary: Boundary) -> None:
    tensors = tensor_names(model)
    named = [(name, model.input_tensor(name)) for name in (*(boundary.inputs or ()), *boundary.constants)]
    for name, tensor in (*named, *((name, model.output_tensor(name)) for name in boundary.outputs or ())):
        if tensor not in tensors and model.constant(tensor) is None:
            raise unknown_name(
                "tensor", name, dict.fromkeys([*_ports(model), *map(model.output_name, model.outputs), *tensors])
            )
        if meanings := model.ambiguous_names.get(name):
            hint = f"write {meanings[0]!r} for the signature's, or {meanings[1]!r} for the other"
            raise Error(f"the signature gives the name {name!r} to one tensor, and the graph to another", hint)
    inputs = _ports(model) if boundary.inputs is None else boundary.inputs
    fed = set(map(model.input_tensor, inputs))
    if len(fed) != len(inputs):
        raise Error(f"the inputs {', '.join(inputs)} name a tensor twice")
    fixed = set(map(model.input_tensor, boundary.constants))
    if len(fixed) != len(boundary.constants):
        raise Error(f"the constants {', '.join(boundary.constants)} name a tensor twice")
    kept = {model.input_tensor(name) for pair in boundary.state.items() for name in matching(*pair, _ports(model))}
    for name in boundary.input_shapes:
        if model.input_tensor(name) not in fed | fixed | kept:
            raise unknown_name("input", name, inputs)


def free_inputs(model: SourceModel, boundary: Boundary) -> list[str]:
    """The file's inputs and those of the cut, unless they are constants."""
    names = {model.input_tensor(name): name for name in (*_ports(model), *(boundary.inputs or ()))}
    fixed = set(map(model.input_tensor, boundary.constants))
    return [name for tensor, name in names.items() if tensor not in fixed]


def _ports(model: SourceModel) -> list[str]:
    return [model.input_names.get(name, name) for name in model.inputs]


def input_names(
    model: SourceModel, boundary: Boundary, layers: Sequence[Layer], outputs: Sequence[str], tied: Iterable[str]
) -> list[str]:
    """An input that nothing reads stays in the interface, unless the user's cut is what made it useless."""
    tensor = model.input_tensor
    read = {*outputs, *(name for layer in layers for name in layer.needs)}
    fixed = set(map(tensor, (*boundary.constants, *tied)))
    free = [name for name in _ports(model) if tensor(name) not in fixed]
    if boundary.inputs is None:
        return [
            name for name in free if tensor(name) in read or (boundary.outputs is None and model.keeps_unread_inputs)
        ]
    unfed = read - set(map(tensor, boundary.inputs))
    if missing := [name for name in free if tensor(name) in unfed]:
        raise Error(
            f"the outputs also depend on {', '.join(map(repr, missing))}",
            "add it to --inputs, or fix it with --constant",
        )
    return [name for name in boundary.inputs if tensor(name) not in fixed]


def input_shapes(
    model: SourceModel, boundary: Boundary, names: Sequence[str], ties: Mapping[str, str], file_name: str
) -> tuple[dict[str, Shape], dict[str, Size], Error | None]:
    """The shapes that are known, the bounds of counts by their tensors' names, and the error for the other shapes."""
    tensor, dimensions = model.input_tensor, Dimensions(boundary.sizes)
    given = {tensor(name): shape for name, shape in boundary.input_shapes.items()}
    patterns = {name: shape_pattern(name, model.declaration(tensor(name)), given.get(tensor(name))) for name in names}
    own = (n for name in (*names, *boundary.constants) for n in model.declaration(tensor(name)).dimension_names if n)
    bounds = dimensions.count_bounds(filter(None, patterns.values()), own, tensor_names(model))
    patterns = dimensions.assume_batch(patterns, ties)
    shapes = {name: shape for name in names if (shape := dimensions.shape(patterns[name])) is not None}
    is_fixed = len(shapes) == len(names)
    error = None if is_fixed else unfixed_error(file_name, patterns, dimensions, ties, model.default_outputs())
    return shapes, {size.name: size for size in bounds}, error


def fed_input(model: SourceModel, name: str, shape: Shape) -> Value:
    tensor = model.input_tensor(name)
    value = placeholder(name, shape, model.declaration(tensor).dtype or FLOAT32)
    if tensor in model.input_names:
        value.alias = model.input_names[tensor] if name == tensor else tensor
    return value


def last_position(name: str, y: Value) -> Value:
    """Of an output that is [..., positions, features]."""
    if y.rank < 2:
        raise Error(f"the output {name!r} is {y.type}, and --last-position needs [..., positions, features]")
    if y.producer:
        y.name = ""  # The name now means the last position.
    last = slice_axes(y, {y.rank - 2: slice(-1, None)})
    if last.producer and last is not y:
        last.producer.name = y.producer.name if y.producer else name
    return last


def exported_shape(declared: Declaration) -> Shape | None:
    """The shape that an input has if the user gives none."""
    if declared.shape is None or None in declared.shape[1:]:
        return None
    return tuple(1 if extent is None else extent for extent in declared.shape)


def shape_flags(inputs: Iterable[Value]) -> str:
    return " ".join(f"--input-shape {shell_word(x.name)}={shell_word(shape_text(x.shape))}" for x in inputs)


def fixed_input(name: str, declared: Declaration, given: npt.ArrayLike) -> Value:
    """The constant that stands for an input, in the input's own type and shape."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise Error(f"the rows of the value for {name!r} differ in length") from None
    if array.dtype.kind not in "bfiu":
        raise Error(f"the value {given!r} for {name!r} is not numeric")
    dtype = declared.dtype or (np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype)
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise Error(f"the value {given!r} does not fit {name!r}, which is {dtype}")
    if declared.shape is not None:
        if array.ndim == 0:
            full = TensorType(tuple(1 if extent is None else extent for extent in declared.shape), dtype)
            converted = np.broadcast_to(converted, full.largest_shape)
        extents = zip(declared.shape, converted.shape, strict=False)
        if converted.ndim != len(declared.shape) or any(want not in (None, got) for want, got in extents):
            wanted, found = shape_text(declared.shape), shape_text(array.shape)
            raise Error(f"{name!r} has the shape {wanted}, but its value has {found}")
    limits.count_stored(array.nbytes)  # A model may take all its weights as inputs.
    return constant(converted, name=name)


def set_port_quantization(graph: Graph, declared: Sequence[Quantization | None]) -> None:
    """`declared` covers the inputs and then the outputs. Where a format declares nothing, the operators tell."""
    implied = [_read_as(value) for value in graph.inputs] + [_written_as(value) for _, value in graph.results]
    for port, stated, found in zip(graph.inputs + graph.outputs, declared, implied, strict=True):
        port.type = replace(port.type, quantization=stated or found)


def _read_as(value: Value) -> Quantization | None:
    readings = {
        node_quantization(user) if isinstance(user.op, Dequantize) and user.inputs[0] is value else None
        for user in value.users
    }
    return readings.pop() if len(readings) == 1 else None


def _written_as(value: Value) -> Quantization | None:
    node = value.producer
    if node and isinstance(node.op, Reshape | Transpose):
        before = _written_as(node.inputs[0])
        return before if before and before.axis is None else None
    return node_quantization(node) if node and isinstance(node.op, Quantize) else None


def node_quantization(node: Node) -> Quantization | None:
    """That of a Quantize or a Dequantize, if it is constant and varies along at most one axis."""
    if (grid := Grid.known(*node.inputs[1:])) is None:
        return None
    scale, zero_point = np.broadcast_arrays(grid.scale, grid.zero_point)
    axes = [axis + node.output.rank - scale.ndim for axis, extent in enumerate(scale.shape) if extent != 1]
    if len(axes) > 1 or not np.isfinite(scale).all():
        return None
    return Quantization(tuple(scale.ravel().tolist()), tuple(zero_point.ravel().tolist()), axes[0] if axes else None)
