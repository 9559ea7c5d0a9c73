"""What the passes made of a graph."""

from pathlib import Path

from nnc.ir import Graph, Output, all_nodes
from nnc.report.dot import GraphDumps


class History:
    """Counts the operators after each stage, and with a `folder` dumps the graph there. It keeps only two graphs."""

    def __init__(self, graph: Graph, folder: Path | None = None) -> None:
        self.first = self.last = graph
        self.counts: list[tuple[str, int]] = []
        self._dumps = folder and GraphDumps(folder)
        self.record("import", graph)

    def record(self, stage: str, graph: Graph) -> None:
        self.last = graph
        self.counts.append((stage, sum(not isinstance(node.op, Output) for node in all_nodes(graph))))
        if self._dumps:
            self._dumps.write(stage, graph)

    def absorbed_layers(self) -> dict[str, str]:
        """For each layer that is gone, the one that took its place: that gives its result, or else reads it."""
        remaining = [node for node in all_nodes(self.last) if node.name and not isinstance(node.op, Output)]
        heirs = {node.name: node.name for node in remaining}
        givers = {value.name: node.name for node in remaining for value in node.outputs if value.name}
        givers |= {name: value.producer.name for name, value in self.last.results if value.producer}
        for node in reversed(list(all_nodes(self.first))):
            if node.name and node.name not in heirs and not isinstance(node.op, Output):
                readers = {heirs.get(user.name) for value in node.outputs for user in value.users}
                sole_reader = readers.pop() if len(readers) == 1 else None
                if heir := givers.get(node.outputs[0].name, sole_reader):
                    heirs[node.name] = heir
        return {layer: heir for layer, heir in reversed(heirs.items()) if layer != heir}
