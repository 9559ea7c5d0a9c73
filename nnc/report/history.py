"""What the passes made of a graph: counts for the page, and a dump in Graphviz's DOT language after each pass."""

import re
from collections.abc import Iterator
from pathlib import Path

from nnc.errors import Error
from nnc.ir import Graph, Output, all_nodes, bodies_of
from nnc.report.cards import cards_of, shortened

_SIGNATURE = "// Written by nnc, which replaces this file at its next dump.\n"
_LONGEST_LINE = 60
_COLOURS = {
    "product": "#d6e6ff",
    "reduction": "#d3f0e0",
    "elementwise": "#fdeccb",
    "movement": "#e9ebef",
    "control": "#ebdcfb",
    "other": "#fbdde3",
    "port": "#ffffff",
}


class History:
    """Counts the operators after each stage, and with a `folder` dumps the graph there. It keeps only two graphs."""

    def __init__(self, graph: Graph, folder: Path | None = None) -> None:
        self.first = self.last = graph
        self.counts: list[tuple[str, int]] = []
        self._folder = folder
        self.record("import", graph)

    def record(self, stage: str, graph: Graph) -> None:
        if self._folder:  # At once, so that a compilation that fails leaves the graphs that led up to it.
            _dump(self._folder, len(self.counts), stage, graph)
        self.last = graph
        self.counts.append((stage, sum(not isinstance(node.op, Output) for node in all_nodes(graph))))


def _dump(folder: Path, number: int, stage: str, graph: Graph) -> None:
    try:
        if not number:
            _clear(folder)
        with (folder / f"{number:02}-{stage}.dot").open("x", encoding="utf-8") as file:
            file.write(format_dot(graph, stage))
    except OSError as problem:
        message = f"cannot dump the graphs to {problem.filename or folder}: {problem.strerror}"
        raise Error(message, "choose another folder") from None


def _clear(folder: Path) -> None:
    """An earlier dump may have had more passes, or other ones."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.iterdir():
        if re.fullmatch(r"\d\d-[a-z0-9-]+\.dot", path.name) and path.is_file():
            with path.open("rb") as file:
                if file.read(len(_SIGNATURE)) == _SIGNATURE.encode():
                    path.unlink()


def format_dot(graph: Graph, title: str) -> str:
    style = 'node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=10]'
    lines = [f"label={_quoted(title)}", "labelloc=t", "fontname=Helvetica", style, *_statements(graph, "n")]
    return _SIGNATURE + "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _statements(graph: Graph, prefix: str) -> Iterator[str]:
    for number, card in enumerate(cards_of(graph)):
        name, label = f"{prefix}{number}", _quoted(card.title, card.name, card.result)
        tooltip = _quoted(*card.details, length=10 * _LONGEST_LINE)
        yield f'{name} [label={label}, tooltip={tooltip}, fillcolor="{_COLOURS[card.family]}"]'
        yield from (f"{prefix}{source} -> {name}" for source in card.sources)
        for index, body in enumerate(bodies_of(card.node) if card.node else ()):
            yield f"subgraph cluster_{name}_{index} {{"
            yield f"  label={_quoted(f'body {index} of {card.name}')}"
            yield from (f"  {line}" for line in _statements(body, f"{name}_{index}_"))
            yield "}"


def _quoted(*lines: str, length: int = _LONGEST_LINE) -> str:
    """Graphviz reads both backslashes and HTML's entities in a string."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(shortened(line, length).translate(escapes) for line in lines if line) + '"'
