"""Small models and packages that reach many operators, and every kind of container."""

import json
import zipfile
from itertools import product

import numpy as np

import nnc
from nnc import ops
from nnc.ir import Graph, Variable, placeholder
from nnc.ops import bodies
from nnc.package.circle import write_circle
from tests.device_runtime import layer_cases
from tests.importers.tflite.cases import ALL_CASES
from tests.importers.tflite.test_detection import REGULAR, add_detector
from tests.importers.tflite.test_sparsity import SPARSE
from tests.importers.tflite.writer import Writer, floats, model_of
from tests.package.test_circle import CASES
from tests.support.graphs import conv, graph_of, noise, random_inputs, tensor
from tests.support.packages import MANIFEST, zip_bytes
from tests.support.window_layers import WindowLayers

LONGEST = 16384


def stateful():
    x, total, inner, current = (placeholder(name, (2,)) for name in ("x", "total", "", ""))
    is_negative = ops.reshape(ops.Less(ops.Reduce("sum", (0,))(x), 0), ())
    (chosen,) = bodies.branch(is_negative, {inner: x}, [ops.Neg(inner)], [ops.Mul(inner, 3)])
    goes_on = bodies.Carried(is_negative, flag := placeholder("", (), bool), ops.Not(flag))
    _, large = bodies.loop(None, [goes_on, bodies.Carried(chosen, current, ops.Mul(current, 2))], {}, [])
    end = ops.Add(total, large)
    return Graph([x], {"y": end}, state=[Variable(total, end, noise(2))])


def layered():
    x = tensor(1, 5, 5, 2)
    y = ops.relu(ops.Add(conv(conv(x, 2, (3, 3), pads=[(1, 1)] * 2), 2, (3, 3), groups=2, pads=[(1, 1)] * 2), x))
    pooled = ops.concat([pool(ops.Window.of((2, 2), (2, 2)))(y) for pool in (ops.MaxPool, ops.AveragePool)], -1)
    return graph_of(ops.Softmax(1)(conv(ops.reshape(pooled, (1, -1)), 3)))


def models():
    for kind, operands, options in ALL_CASES:
        yield model_of(kind, *operands, **options).bytes()
    yield model_of("Registered", floats(3), shape=(3,), customOptions=np.uint8([1, 2])).bytes()
    detectors = (add_detector(Writer(), 5, options) for options in ({}, REGULAR))
    yield from (writer.bytes() for writer in (*SPARSE.values(), *layer_cases.every_case(), *detectors))
    for dtype, seed in product((np.float32, np.int8, np.uint8), range(24)):
        if len(content := WindowLayers(dtype, seed, count=1).bytes()) < LONGEST // 4:
            yield content
    graphs = [graph_of(case(tensor(2, 6, 6, 4))) for case in CASES.values()]
    quantized = nnc.quantize(layered(), [random_inputs(layered())]).graph
    yield from (write_circle(graph).content for graph in [*graphs, stateful(), layered(), quantized])


def packages():
    library = {"target": "x86-64", "features": "fma", "library": "lib.so", "checksum": "0"}
    own = {
        "version": 1,
        "custom-operators": [{"code": "Packaged"}],
        "custom-libraries": [library],
        "artifacts": [{**library, "backend": "cpu", "name": "model"}],
        "notes": ["\N{GRINNING FACE}\n", -1.5e-7, True, None],
    }
    manifest = json.dumps(
        {"major-version": "1", "models": ["./m"], "model-types": ["tflite"], "configs": ["c"], "nnc": own}
    )
    for kind in ("ABS", "Packaged"):
        files = {MANIFEST: manifest, "m": model_of(kind, floats(3)).bytes(), "metadata/c": "BACKENDS = cpu # only\nA=1"}
        yield zip_bytes(files)
        yield zip_bytes({f"root/{name}": content for name, content in files.items()}, zipfile.ZIP_DEFLATED)
        yield zip_bytes(files, zip64=True)


def seeds():
    """Each ends in the fuzzer's trailer: the shared kernels, the declared shapes, and inputs that are valid indices."""
    return [content + bytes(3) + np.int64([1, 0]).tobytes() for content in (*models(), *packages())]
