"""Sequences for both devices at once: what crosses, and that nothing touches memory that a transfer is using."""

from itertools import product
from random import Random

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.backends.opencl import has_kernel
from nnc.ir import Graph
from nnc.profiling import chrome_trace, profile_graph
from nnc.scheduling import DeviceProfile, OperatorTime, Schedule, TransferCost, fingerprint
from nnc.sequence import Transfer, Wait
from tests.support.caffe_models import seeded_caffemodel
from tests.support.compiled import merged
from tests.support.environment import shared
from tests.support.graphs import conv, random_graph, random_inputs, tensor
from tests.support.opencl import assert_close, lower


def words(sequence):
    return [
        call.kernel.type.template if not call.nodes else f"{call.layers[0]}@{call.device}" for call in sequence.calls
    ]


def test_each_value_crosses_once_and_the_gpu_starts_before_the_cpu_goes_on():
    stem = conv(x := tensor(1, 4, 4, 4), 4, name="a")
    branches = [conv(stem, 4, (k, 1), pads=[(k - 1, 0), (0, 0)], name=name) for k, name in enumerate("bcd", 1)]
    _, sequence = lower(Graph([x], {"y": conv(ops.concat(branches, 1), 4, name="e")}), pin={"[ab]": "cpu"})
    expected = "a@cpu upload c@opencl d@opencl b@cpu upload e@opencl download wait"
    assert words(sequence) == expected.split()


def at_random(graph, seed, **options):
    """A random order, and a random device for each node."""
    pipeline, random = Pipeline.of(backend="opencl", **options), Random(seed)
    graph, order = pipeline.prepare(graph), {}
    while ready := [n for n in graph.nodes if n not in order and all(x.producer in (None, *order) for x in n.inputs)]:
        order[random.choice(ready)] = None
    on_gpu = frozenset(node for node in order if has_kernel(node) and random.random() < 0.5)
    return pipeline, pipeline.lower_prepared(graph, Schedule(tuple(order), on_gpu))


def host_elements(sequence, tensors):
    """Each word of these tensors, as its region and its offset there."""
    found = set()
    for each in tensors:
        owner, size, row = each.owner, each.type.dtype.itemsize, each.type.shape[-1] if each.type.rank else 1
        region, base = ("arena", sequence.arena.offsets[owner]) if owner in sequence.arena.offsets else (owner, 0)
        rows = range(each.type.size // row) if each.space == "host" else ()
        starts = [base + each.offset + k * (each.pitch or row) * size for k in rows]
        found.update((region, start + byte) for start, byte in product(starts, range(0, row * size, 4)))
    return found


def written_elements(sequence, call):
    """A copy names a whole concatenation as its output, but writes only one part."""
    words = host_elements(sequence, call.tensors[len(call.inputs) :])
    if call.kernel.type.template != "Copy" or not words or call.outputs[0].pitch:
        return words
    geometry, (region, base) = dict(call.kernel.type.arguments[0].constants), min(words, key=lambda word: word[1])
    places = geometry["starts"][0] + np.dot(list(np.ndindex(geometry["shape"])), geometry["strides"][0])
    part = {(region, base + 4 * int(place)) for place in places}
    assert part <= words
    return part


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.slow)])
def test_the_cpu_never_races_with_a_transfer(seeds):
    overlaps = 0
    for seed in seeds:
        _, sequence = at_random(random_graph(seed), seed)
        in_flight = []
        for call in sequence.calls:
            reads = host_elements(sequence, call.inputs)
            writes = written_elements(sequence, call)
            if isinstance(call, Transfer):
                in_flight.append((call.outputs[0], reads, writes))
            elif isinstance(call, Wait):
                del in_flight[: [result for result, _, _ in in_flight].index(call.inputs[0]) + 1]
            elif call.device == "cpu":
                overlaps += bool(in_flight)
                assert not any(writes & (read | written) or reads & written for _, read, written in in_flight), seed
        assert not in_flight
    assert overlaps > len(seeds)


@pytest.mark.slow
@pytest.mark.usefixtures("pocl")
def test_random_schedules_compute_the_same(tmp_path):
    graph = merged([random_graph(seed) for seed in range(8)])
    (pipeline, sequence), arrays = at_random(graph, 0), random_inputs(graph)
    with pipeline.build(sequence, tmp_path).session(threads=2) as session:
        for _ in range(20):
            assert_close(session.run(arrays), graph, arrays)


@pytest.mark.slow
@pytest.mark.usefixtures("pocl")
def test_a_mixed_inception_v3_is_right_every_time_and_keeps_both_devices_busy(tmp_path):
    prototxt, host = shared("topologies/inception_v3.prototxt"), Pipeline.of()
    graph = nnc.load(prototxt, weights=seeded_caffemodel(prototxt, tmp_path / "net.caffemodel"))
    prepared = host.prepare(graph)
    equal = tuple(OperatorTime(n.name, n.op.kind, n.flops / 2e10, n.flops / 2e10) for n in prepared.nodes)
    profile = DeviceProfile(fingerprint(prepared), host.target.name, "float32", None, None, TransferCost(0, 4e8), equal)
    profile.write(tmp_path / "equal.json")
    options = {"backend": "hetero", "profile": tmp_path / "equal.json"}

    artifact, inputs = nnc.compile(graph, tmp_path / "net", **options), [random_inputs(graph, seed) for seed in (0, 1)]
    assert 0.2 < artifact.manifest["opencl"]["flops"] / artifact.manifest["opencl"]["total_flops"] < 0.8
    with artifact.session(threads=2) as session:
        first = [session.run(arrays) for arrays in inputs]
        for results, arrays in zip(first, inputs, strict=True):
            assert_close(results, graph, arrays, tolerance=2e-4)
        assert not np.array_equal(*first)
        for run in range(100):  # The inputs alternate, so that stale memory is wrong.
            np.testing.assert_array_equal(session.run(inputs[run % 2]), first[run % 2])

    events = chrome_trace(profile_graph(graph, inputs[0], Pipeline.of(**options), threads=1, runs=3))["traceEvents"]
    work = [
        e
        for e in events
        if e["ph"] == "X" and e["pid"] == 0 and e["name"].split()[0] not in ("wait", "upload", "download")
    ]
    pairs = product(*([(e["ts"], e["ts"] + e["dur"]) for e in work if e["tid"] == device] for device in (0, 1)))
    together = sum(max(min(a[1], b[1]) - max(a[0], b[0]), 0) for a, b in pairs)
    print(f"both devices compute for {together / 1e3:.1f} ms")
    assert together > 0
