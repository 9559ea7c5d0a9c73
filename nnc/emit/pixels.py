"""The inputs that take pixels."""

from nnc.backends.cpu.pixels import PixelKernel
from nnc.ops.pixels import ReadPixels
from nnc.sequence import Sequence


def pixel_inputs(sequence: Sequence) -> dict[int, ReadPixels]:
    """By each input's index, how it is read."""
    readers = {call.inputs[0]: call.kernel.op for call in sequence.calls if isinstance(call.kernel, PixelKernel)}
    return {index: readers[tensor] for index, tensor in enumerate(sequence.inputs) if tensor in readers}
