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
