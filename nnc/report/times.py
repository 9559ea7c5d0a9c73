"""The time of each call, from either kind of file that `nnc profile` writes."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnc.errors import Error
from nnc.ir import Graph
from nnc.scheduling.profile import FORMAT, DeviceProfile, amount, read_json
from nnc.sequence import CallFunction, Sequence
from nnc.units import counted

_JSON_VERSION = 1
_LEAST_SHARE_OF_FLOPS = 0.8  # Optimisations leave a model about as much of its work.
_MEASURE = "write it with `nnc profile MODEL --json > FILE` and the options of this compile"


@dataclass(frozen=True)
class Times:
    calls: Mapping[CallFunction, float]  # Seconds, of those that the profile knows.
    conditions: str


def read_times(path: Path, graph: Graph, sequence: Sequence, target: str, gpu_precision: str) -> Times | None:
    """`graph` is the optimised one. None for onert's profile, whose times are not those of nnc's kernels."""
    document = read_json(path)
    if document.get("format") == FORMAT:
        profile = DeviceProfile.from_json(document, path).for_graph(graph, target, gpu_precision)
        return _from_operators(profile, graph, sequence)
    if sequence.prediction:
        return None
    try:
        return _from_calls(document, sequence, target)
    except (KeyError, TypeError, ValueError):
        raise Error(f"{path} is damaged, or is not from `nnc profile`", _MEASURE) from None


def _from_calls(document: dict[str, Any], sequence: Sequence, target: str) -> Times:
    if (version := document["version"]) != _JSON_VERSION:
        raise Error(f"the profile has format version {version}, and this nnc reads {_JSON_VERSION}", "upgrade nnc")
    if document["target"] != target:
        raise Error(f"the profile was measured for {document['target']}, not {target}", _MEASURE)
    # Only a call of the same layers and work gets a time.
    measured: defaultdict[object, list[float]] = defaultdict(list)
    for call in reversed(document["calls"]):
        measured[tuple(call["layers"]), call["flops"], call["device"]].append(amount(call["seconds"]))
    found = {c: each.pop() for c in sequence.calls if (each := measured[c.layers, c.flops, c.device])}
    flops = sum(call["flops"] for call in document["calls"]), sum(call.flops for call in sequence.calls)
    if min(flops) < _LEAST_SHARE_OF_FLOPS * max(flops) or (sequence.calls and not found):
        raise Error("the profile is of another model, or of this one under other shapes or options", _MEASURE)
    runs, threads = (counted(int(amount(document[f"{noun}s"])), noun) for noun in ("run", "thread"))
    conditions = f"Times are medians of {runs} on {threads} of {document['device']}"
    emulated = "; they are emulated, and say nothing about the real processor" * bool(document["emulated"])
    is_stale = [call["kernel"] for call in document["calls"]] != [call.kernel.method for call in sequence.calls]
    stale = " The profile is of other calls or kernels than these." * is_stale
    return Times(found, f"{conditions}{emulated}.{stale}")


def _from_operators(profile: DeviceProfile, graph: Graph, sequence: Sequence) -> Times:
    """A node that takes several calls shares its time among them. A branch or a loop has one time."""
    times = dict(zip(graph.nodes, profile.operators, strict=True))
    calls = [call for call in sequence.actions if isinstance(call, CallFunction) and call.nodes]
    shares = Counter(node for call in calls for node in call.nodes)
    seconds = {
        call: sum(((times[n].cpu if call.device == "cpu" else times[n].opencl) or 0) / shares[n] for n in call.nodes)
        for call in calls
    }
    threads = f" on {counted(profile.threads, 'thread')}" if profile.threads else ""
    return Times(seconds, f"Times are each operator's in the profile, measured{threads} for {profile.target}.")
