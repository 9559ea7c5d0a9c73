"""Writing Caffe and Caffe2 weights, and seeded ones for nets that have none."""

from math import prod
from unittest import mock

import numpy as np

import nnc
from nnc.importers import protobuf
from nnc.importers.caffe import caffemodel
from nnc.importers.caffe2 import net
from nnc.ir import constant


def write_caffemodel(path, arrays_by_layer):
    with_types = caffemodel._MESSAGES | {"Layer": caffemodel._MESSAGES["Layer"] + "string type = 2;"}
    model = protobuf.describe(with_types)()
    for name, arrays in arrays_by_layer.items():
        layer = model.layer.add(name=name, type="Any")
        for array in map(np.asarray, arrays):
            blob = layer.blobs.add()
            blob.shape.dim.extend(array.shape)
            blob.data.extend(array.ravel().tolist())
    path.write_bytes(model.SerializeToString())
    return path


def write_init_net(path, arrays):
    init = net.net_type()()
    for name, array in arrays.items():
        fill = init.op.add(type="GivenTensorFill", output=[name])
        fill.arg.add(name="shape", ints=np.shape(array))
        fill.arg.add(name="values", floats=np.ravel(array).tolist())
    path.write_bytes(init.SerializeToString())
    return path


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
