"""Layers with run-time sizes stay on the CPU, beside fixed ones on the GPU."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.errors import Unsupported
from nnc.ir import INT32, Count, Graph, Size, is_sized
from nnc.scheduling import DeviceProfile, Offload, OperatorTime, TransferCost, fingerprint
from tests.support import opencl
from tests.support.graphs import conv, noise, tensor

KEPT = Size("kept", 0, 8, is_count=True)


def model():
    """The count is cheap and the work on its rows is dear, so only their dependence keeps them in order."""
    x, rows, k = tensor(8, 4), tensor(Size("n", 1, 5).extent, 4, name="rows"), tensor(dtype=INT32, name="k")
    fixed = conv(ops.relu(conv(x, 8, name="first")), 4, name="second")
    kept = conv(ops.slice_axes(x, {0: slice(KEPT.extent)}), 4, name="kept")
    joined = ops.concat([fixed, conv(rows, 4, name="free"), kept], 0)
    pooled = conv(ops.Reduce("max", (0,))(joined), 3, name="last")
    return Graph([x, rows, k], {"joined": joined, "pooled": pooled}, counts={KEPT: k})


def test_only_fixed_layers_go_to_the_gpu():
    stages = Pipeline.of(backend="opencl")
    schedule = stages.offload.schedule(graph := stages.prepare(model()), stages.target)
    assert {node.name for node in schedule.on_gpu} == {"first", "second", "last"}
    with pytest.raises(Unsupported, match="cannot pin 'free'") as refusal:
        Offload("opencl", pins=(("free", "opencl"),)).schedule(graph, stages.target)
    assert "--size" in refusal.value.hint


def test_a_plan_knows_a_count_before_its_rows():
    stages = Pipeline.of()
    graph = stages.prepare(model())
    times = tuple(OperatorTime(x.name, x.op.kind, 0 if isinstance(x.op, Count) else 1, 1) for x in graph.nodes)
    profile = DeviceProfile(fingerprint(graph), stages.target.name, "float32", 1, None, TransferCost(0, 1e9), times)
    schedule = Offload("hetero", profile=profile).schedule(graph, stages.target)
    assert schedule.on_gpu and not any(is_sized(node.output.shape) for node in schedule.on_gpu)
    first = next(node for node in schedule.order if isinstance(node.op, Count) or "kept" in str(node.output.type))
    assert isinstance(first.op, Count)


@pytest.mark.slow
def test_both_devices_share_a_sized_model(pocl, tmp_path):
    with nnc.compile(graph := model(), tmp_path, backend="opencl").session() as session:
        for rows, kept in (5, 8), (1, 0), (3, 2):
            arrays = [noise(8, 4), noise(rows, 4), np.array(kept, INT32)]
            opencl.assert_close(session.run(arrays), graph, arrays)
