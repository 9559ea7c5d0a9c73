"""Seeded weights for Caffe nets that have none."""

from math import prod
from unittest import mock

import numpy as np

import nnc
from benchmarks.caffe_files import write_caffemodel
from nnc.importers.caffe import caffemodel
from nnc.ir import constant


def seeded(rng, shape, is_bias=False):
    """Values that keep activations in range. Vectors that scale are near 1, so that they can be variances too."""
    if len(shape) > 1 or is_bias:
        return rng.standard_normal(shape, np.float32) * (0.1 if is_bias else (1.5 / prod(shape[1:])) ** 0.5)
    return rng.uniform(0.8, 1.2, shape).astype(np.float32)


def seeded_caffemodel(prototxt, path):
    """Imports the net once, and makes up each blob that a layer asks for."""
    rng, arrays = np.random.default_rng(0), {}

    def make_up(blobs, *shapes):
        shapes = [tuple(shape) for shape in shapes if shape is not None]
        bias = {2: 1, 3: 0}.get(len(shapes))  # A batch norm's mean comes first.
        arrays[blobs._layer_name] = [seeded(rng, shape, k == bias) for k, shape in enumerate(shapes)]
        return list(map(constant, arrays[blobs._layer_name]))

    with mock.patch.object(caffemodel.Blobs, "shaped", make_up):
        nnc.load(prototxt)
    return write_caffemodel(path, arrays)
