"""The facts of the C API that the header, its implementation and Python's binding share."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nnc.errors import Unsupported
from nnc.ir import Shape
from nnc.ops.pixels import ReadPixels
from nnc.sequence import Block, Tensor

MAX_THREADS = 256

# Part of the ABI: only ever append.
_TYPES = "float32 float16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"
TYPE_CODES = {name: code for code, name in enumerate(_TYPES.split(), start=1)}

_LARGEST_EXTENT = 2**31 - 1


def max_rank(shapes: Iterable[Shape]) -> int:
    """The length of `N_tensor.shape`: the same for all but the rarest models."""
    return max([8, *map(len, shapes)])


@dataclass(frozen=True)
class PortView:
    """An input or an output, as the templates print it."""

    macro: str  # INPUT_0
    name: str
    type: str
    shape: Shape
    elements: int
    element_bytes: int
    quantization: str | None  # In words.
    scale: str | None  # With the zero point, as C literals, where the tensor has only one pair.
    zero_point: int | None


def view_ports(role: str, tensors: Iterable[Tensor]) -> list[PortView]:
    return [_view_port(f"{role}_{index}", tensor) for index, tensor in enumerate(tensors)]


def _view_port(macro: str, tensor: Tensor) -> PortView:
    type_, words, scale, zero_point = tensor.type, None, None, None
    if any(extent > _LARGEST_EXTENT for extent in type_.shape):
        raise Unsupported(f"{tensor.name!r} is {type_}, and an extent may be at most {_LARGEST_EXTENT}")
    if quantization := type_.quantization:
        scales = [str(np.float32(value)) for value in quantization.scale]
        words = f"scale {', '.join(scales)}; zero point {', '.join(map(str, quantization.zero_point))}"
        if len(scales) == 1:
            scale, zero_point = f"{scales[0]}f", quantization.zero_point[0]
        else:
            words = f"along axis {quantization.axis}: {words}"
    return PortView(
        macro, tensor.name, type_.dtype.name, type_.shape, type_.size, type_.dtype.itemsize, words, scale, zero_point
    )


def pixel_inputs(sequence: Block) -> dict[int, ReadPixels]:
    """By each input's index, how it is read."""
    readers = {call.inputs[0]: call.op for call in sequence.calls if isinstance(call.op, ReadPixels)}
    return {index: readers[tensor] for index, tensor in enumerate(sequence.inputs) if tensor in readers}
