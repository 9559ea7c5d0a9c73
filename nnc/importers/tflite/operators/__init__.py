"""The converters, a module for each family.

A layer carries only the options that differ from the schema's defaults, so a converter's defaults are the schema's.
"""

from nnc.importers.source import Converter
from nnc.importers.tflite.operators import (
    complex,
    detection,
    elementwise,
    hashing,
    indexing,
    linear,
    recurrent,
    reduction,
    shaping,
    slicing,
    spatial,
)
from nnc.importers.tflite.operators.refusals import refusal

_FAMILIES = complex, detection, elementwise, hashing, indexing, linear, recurrent, reduction, shaping, slicing, spatial
_BUILTINS: dict[str, Converter] = {
    kind: converter for family in _FAMILIES for kind, converter in family.CONVERTERS.items()
}
_CUSTOM: dict[str, Converter] = {
    "Convolution2DTransposeBias": linear.mediapipe_transpose_conv,
    "TFLite_Detection_PostProcess": detection.post_process,
}

CONVERTERS = _BUILTINS | _CUSTOM


def converter_for(kind: str, is_custom: bool) -> Converter:
    if (converter := (_CUSTOM if is_custom else _BUILTINS).get(kind)) is None:
        raise refusal(kind, is_custom)
    return converter
