"""The operators that mean the same in TensorFlow and in TFLite, which was made from it."""

from nnc.importers.source import Converter
from nnc.importers.tf_common import arithmetic, indexing, random, shaping

# Those whose operands and attributes are the same too, under TensorFlow's names.
SHARED_CONVERTERS: dict[str, Converter] = (
    arithmetic.CONVERTERS | indexing.CONVERTERS | random.CONVERTERS | shaping.CONVERTERS
)
