from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import nnc
from nnc.cli.model import Json, Model
from nnc.cli.text import say, say_json, say_ports, say_table
from nnc.option_types import Option, Switch
from nnc.options import CodeOptions
from nnc.units import bytes_text, counted, flops_text

if TYPE_CHECKING:
    from nnc.ir import Value
    from nnc.sequence import Sequence


def inspect(
    model: Model,
    code: CodeOptions,
    ir: Annotated[bool, Option(Switch(), "Print the graph after the passes; --optimize none skips most.", False)],
    sequence: Annotated[bool, Option(Switch(), "Print the kernel calls and the arena's plan.", False)],
    json: Json,
) -> None:
    """Show a model's inputs, outputs, operators, FLOPs and memory."""
    from nnc.api import Pipeline
    from nnc.ir import format_graph
    from nnc.sequence import format_sequence

    pipeline = Pipeline.of(**code)
    graph = model.load()
    lowered = pipeline.lower(graph)
    listings = {}
    if ir:
        listings["ir"] = format_graph(pipeline.run_passes(graph))
    if sequence:
        listings["sequence"] = format_sequence(lowered)

    facts = {"target": pipeline.target.name, **_facts(graph, lowered)}
    if json:
        say_json(facts | listings)
    elif listings:
        say("\n\n".join(listings.values()))
    else:
        say(f"{model.path.name} ({facts['format']})")
        say_ports(graph.inputs, graph.outputs, (*graph.sizes, *graph.counts))
        _say_facts(facts)


def _facts(graph: "nnc.Graph", lowered: "Sequence") -> dict[str, Any]:
    from nnc.ir import Output, all_nodes
    from nnc.passes.quantized import float_layers, is_quantized

    nodes = [node for node in graph.nodes if not isinstance(node.op, Output)]
    flops: Counter[str] = Counter()
    for node in nodes:
        flops[node.op.kind] += node.flops
    counts = Counter(node.op.kind for node in nodes)
    constants = {value for node in all_nodes(graph) for value in node.inputs if value.data is not None}
    return {
        "format": graph.source and graph.source.format,
        "inputs": list(map(_port, graph.inputs)),
        "outputs": list(map(_port, graph.outputs)),
        "state": [_port(variable.start) for variable in graph.state],
        "sizes": [asdict(size) for size in (*graph.sizes, *graph.counts)],
        "operators": {kind: {"count": counts[kind], "flops": total} for kind, total in flops.most_common()},
        "flops": flops.total(),
        "float_layers": float_layers(graph) if is_quantized(graph) else None,
        "parameters": sum(value.size for value in constants),
        "kernel_calls": len(lowered.calls),
        "weights_bytes": lowered.weights.stored_size,
        "unpacked_weights_bytes": lowered.weights.unpacked_size,
        "state_bytes": lowered.state.memory_bytes,
        "arena_bytes": lowered.arena.size,
        "arena_bytes_per_further_thread": lowered.arena.worker_scratch,
        "peak_live_bytes": lowered.arena.peak_live_bytes,
        "opencl_arena_bytes": lowered.device_arena.size if lowered.device_arena else 0,
    }


def _port(value: "Value") -> dict[str, Any]:
    quantization = value.quantization and asdict(value.quantization)
    shape = [n if isinstance(n, int) else str(n) for n in value.shape]
    largest = {"largest_shape": value.type.largest_shape} if any(isinstance(n, str) for n in shape) else {}
    return {"name": value.name, "shape": shape, **largest, "dtype": str(value.dtype), "quantization": quantization}


def _say_facts(facts: dict[str, Any]) -> None:
    operators = [(kind, each["count"], flops_text(each["flops"])) for kind, each in facts["operators"].items()]
    total = ("total", sum(count for _, count, _ in operators), flops_text(facts["flops"]))
    say("", f"Operators, with {facts['parameters']:,} parameters" + ", at the largest sizes" * bool(facts["sizes"]))
    say_table("<>>", [*operators, total])
    if facts["float_layers"]:
        say("", "Quantized, but for these layers in float", *(f"  {name}" for name in facts["float_layers"]))
    elif facts["float_layers"] is not None:
        say("", "Quantized throughout: the results are the same bits on every processor")
    say("", f"Memory, compiled for {facts['target']} into {counted(facts['kernel_calls'], 'kernel call')}")
    say_table(
        "<>",
        [
            ("packed weights", bytes_text(facts["weights_bytes"])),
            *(
                [("  unpacked from float16", bytes_text(unpacked))]
                if (unpacked := facts["unpacked_weights_bytes"])
                else []
            ),
            *([("state, in two copies", bytes_text(facts["state_bytes"]))] if facts["state"] else []),
            ("arena", bytes_text(facts["arena_bytes"])),
            ("  live at its peak", bytes_text(facts["peak_live_bytes"])),
            ("each further thread", bytes_text(facts["arena_bytes_per_further_thread"])),
            *([("arena on the GPU", bytes_text(on_gpu))] if (on_gpu := facts["opencl_arena_bytes"]) else []),
        ],
    )
