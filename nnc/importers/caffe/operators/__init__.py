"""The converters. Their keyword parameters are the fields of a layer's parameter message, with Caffe's defaults."""

from nnc.importers.caffe.operators import arithmetic, detection, recurrent, shaping, spatial
from nnc.importers.source import Converter

CONVERTERS: dict[str, Converter] = {
    kind: converter
    for family in (arithmetic, detection, recurrent, shaping, spatial)
    for kind, converter in family.CONVERTERS.items()
}
