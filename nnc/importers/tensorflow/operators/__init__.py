"""The converters, a module for each family. They do not need TensorFlow.

A converter receives every attribute that it names, with TensorFlow's default where the file has none.
"""

from nnc.importers.source import Converter
from nnc.importers.tensorflow.operators import (
    complex,
    control,
    detection,
    elementwise,
    images,
    linear,
    lists,
    recurrent,
    tensors,
)

CONVERTERS: dict[str, Converter] = {
    op: converter
    for family in (complex, control, detection, elementwise, images, linear, lists, recurrent, tensors)
    for op, converter in family.CONVERTERS.items()
}
# These are dealt with as the graph is read.
STRUCTURAL = ("Const", "IdentityN", "Placeholder", *control.FLOW, *control.CALLS, *control.VARIABLES)
