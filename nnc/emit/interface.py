"""The facts of the C API that the header and its implementation share."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from keyword import iskeyword
from math import prod

import numpy as np

from nnc.c_api import LARGEST_EXTENT, LEAST_MAX_RANK
from nnc.errors import Error, Unsupported
from nnc.ir import Shape, most
from nnc.ir.dims import operand_text
from nnc.ops.frames import YUV_FORMATS, Frame, ReadFrame, plane_count
from nnc.ops.pixels import ReadPixels
from nnc.sequence import Block, Tensor

_LONGEST = 100

_TAKEN = {
    "its header would hide a system header": "alloca arm_neon assert complex cpuid ctype dlfcn elf endian "
    "errno fcntl features fenv float getopt immintrin inttypes limits locale malloc math sched semaphore "
    "setjmp signal stdarg stdatomic stdbool stddef stdint stdio stdlib string strings time uchar unistd "
    "wasm_simd128 wchar wctype",
    "its library would hide a system library": "c dl gcc gcc_s m rt",
    "its functions or macros would collide with the system's": "F R W X clnt cnd epoll memfd mtx pthread pthread_attr "
    "pthread_cond pthread_key pthread_mutex sem svc thrd timer timerfd tss",
    "CMake reserves it": "all clean debug edit_cache general help install optimized preinstall rebuild_cache",
}

MAX_THREADS = 256


def check_library_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) or len(name) > _LONGEST:
        raise Error(
            f"{name!r} cannot name a library, because the name becomes the prefix of its C functions",
            f"use up to {_LONGEST} letters, digits and single underscores between them, starting with a letter",
        )
    for reason, names in _TAKEN.items():
        if name in names.split():
            raise Error(f"{name!r} cannot name a library: {reason}", f"choose another, such as {name}_net")


def python_module_name(name: str) -> str:
    """Not the library's own if `import` cannot spell that, or if it would hide a module from programs beside it."""
    is_taken = iskeyword(name) or name in sys.stdlib_module_names or name in ("nnc", "numpy")
    return f"{name}_model" if is_taken else name


def max_rank(shapes: Iterable[Shape]) -> int:
    """The length of `N_tensor.shape`: the same for all but the rarest models."""
    return max([LEAST_MAX_RANK, *map(len, shapes)])


@dataclass(frozen=True)
class PortView:
    """An input or an output, as the templates print it."""

    macro: str  # INPUT_0
    name: str
    type: str
    shape: Shape
    largest_shape: tuple[int, ...]
    elements: int  # At most.
    element_bytes: int
    quantization: str | None  # In words.
    scale: str | None  # With the zero point, as C literals, where the tensor has only one pair.
    zero_point: int | None

    @property
    def shape_text(self) -> str:
        return f"[{'x'.join(map(operand_text, self.shape))}]"


def view_ports(role: str, tensors: Iterable[Tensor]) -> list[PortView]:
    return [_view_port(f"{role}_{index}", tensor) for index, tensor in enumerate(tensors)]


def _view_port(macro: str, tensor: Tensor) -> PortView:
    type_, words, scale, zero_point = tensor.type, None, None, None
    if any(extent > LARGEST_EXTENT for extent in type_.largest_shape):
        raise Unsupported(f"{tensor.name!r} is {type_}, and an extent may be at most {LARGEST_EXTENT}")
    if quantization := type_.quantization:
        scales = [str(np.float32(value)) for value in quantization.scale]
        words = f"scale {', '.join(scales)}; zero point {', '.join(map(str, quantization.zero_point))}"
        if len(scales) == 1:
            scale, zero_point = f"{scales[0]}f", quantization.zero_point[0]
        else:
            words = f"along axis {quantization.axis}: {words}"
    extents = type_.shape, type_.largest_shape, most(type_.size)
    return PortView(macro, tensor.name, type_.dtype.name, *extents, type_.dtype.itemsize, words, scale, zero_point)


def python_port(tensor: Tensor) -> str:
    """The expression for its `Port` in N.py."""
    type_, found = tensor.type, tensor.type.quantization
    shape = tuple(n if isinstance(n, int) else str(n) for n in type_.shape)
    scaling = found and (tuple(map(float, found.scale)), tuple(map(int, found.zero_point)), found.axis)
    quantization = f"Quantization{scaling!r}" if scaling else None
    layout = f'{shape!a}, np.dtype("{type_.dtype}"), {type_.largest_shape}, {type_.nbytes}'
    return f"Port({tensor.name!a}, {layout}, {quantization}, {tensor.alias or None!a})"


@dataclass(frozen=True)
class PixelsView:
    """An input of pixels, at its largest."""

    format: str
    purpose: str
    height: int
    width: int
    row_size: int
    frame: Frame | None

    @property
    def planes(self) -> int:
        return plane_count(self.format)

    @property
    def is_yuv(self) -> bool:
        return self.format in YUV_FORMATS


def _view_pixels(tensor: Tensor, read: ReadPixels) -> PixelsView:
    if isinstance(read, ReadFrame):
        frame, row_size = read.frame, prod(read.frame.shape(read.source)[1:])
        return PixelsView(read.source, read.purpose, frame.height, frame.width, row_size, frame)
    height, width, size = tensor.type.largest_shape[-3:]
    return PixelsView(read.source, read.purpose, height, width, width * size, None)


def pixel_inputs(sequence: Block) -> dict[int, PixelsView]:
    """By each input's index, how it is read."""
    readers = {call.inputs[0]: call.op for call in sequence.calls if isinstance(call.op, ReadPixels)}
    return {k: _view_pixels(tensor, readers[tensor]) for k, tensor in enumerate(sequence.inputs) if tensor in readers}
