"""The converters. Their keyword parameters are an operator's arguments, with Caffe2's defaults."""

from nnc.importers.caffe2.operators import arithmetic, shaping, spatial
from nnc.importers.source import Converter

CONVERTERS: dict[str, Converter] = arithmetic.CONVERTERS | shaping.CONVERTERS | spatial.CONVERTERS
