"""Writing Caffe's and Caffe2's weights, without either framework."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import numpy.typing as npt

from nnc.importers import protobuf
from nnc.importers.caffe import caffemodel
from nnc.importers.caffe2 import model as caffe2


def write_caffemodel(path: Path, arrays_by_layer: Mapping[str, Iterable[npt.ArrayLike]]) -> Path:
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


def write_init_net(path: Path, arrays: Mapping[str, npt.ArrayLike]) -> Path:
    init = caffe2.net_type()()
    for name, array in arrays.items():
        fill = init.op.add(type="GivenTensorFill", output=[name])
        fill.arg.add(name="shape", ints=np.shape(array))
        fill.arg.add(name="values", floats=np.ravel(array).tolist())
    path.write_bytes(init.SerializeToString())
    return path
