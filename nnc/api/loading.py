"""From a model's file to a graph."""

import os
from pathlib import Path
from typing import Unpack

from nnc import passes
from nnc.errors import Error
from nnc.importers import Boundary, import_model
from nnc.importers.plugins import using_plugins
from nnc.ir import Graph
from nnc.option_types import options_of, with_options
from nnc.options import (
    FitOptions,
    FrameOptions,
    LoadOptions,
    StrPath,
)
from nnc.passes import low_bit
from nnc.passes.preprocess import add_preprocessing
from nnc.progress import step
from nnc.tensor_files.arrays import read_npy


@with_options
def load(path: StrPath, **options: Unpack[LoadOptions]) -> Graph:
    """The model in a file, as a graph.

    `input_shapes`, `sizes`, `state` and `constants` are dicts by name. A size is a number, `(least, most)`,
    `(least, most, step)` or a sum of other names. `plugins` may also hold `nnc.CustomOperator` objects.
    `preprocess` is a pixel format or an `nnc.Pixels`, or a dict of those by input. `frame`, which is (width, height),
    `fit`, `fill`, `yuv_matrix` and `yuv_range` apply to all of them.
    """
    given, weights, preprocess = options["constants"] or {}, options["weights"], options["preprocess"]
    camera = {key: options.get(key) for key in options_of(FrameOptions) | options_of(FitOptions)}
    camera = {key: value for key, value in camera.items() if value is not None}
    if camera and preprocess is None:
        raise Error(f"`{next(iter(camera))}` needs `preprocess`", "name the frames' pixel format, such as nv12")
    constants = {name: read_npy(Path(x)) if isinstance(x, os.PathLike) else x for name, x in given.items()}
    boundary = Boundary(
        options["input_shapes"] or {},
        constants,
        options["inputs"],
        options["outputs"],
        options["signature"],
        options["sizes"] or {},
        options["state"] or {},
        options["last_position"] or (),
    )
    with using_plugins(options["plugins"]), step(f"Reading {Path(path).name}"):
        graph = import_model(Path(path), boundary, None if weights is None else Path(weights), options["format"])
        graph = passes.lower_to_integers(graph)
    if options["activations"] is not None:
        graph = low_bit.with_activations(graph, options["activations"])
    return graph if preprocess is None else add_preprocessing(graph, preprocess, **camera)
