from xml.etree import ElementTree

import pytest

import nnc
from nnc.report.history import format_dot
from tests.support.branching import branching
from tests.support.environment import tool
from tests.support.models import DIGITS
from tests.support.native import run


def drawn_text(path):
    drawing = ElementTree.fromstring(run(tool("dot", "graphviz"), "-Tsvg", path))
    return [text.text for text in drawing.iter("{http://www.w3.org/2000/svg}text")]


def test_each_pass_is_dumped_and_an_earlier_dump_goes(tmp_path):
    graph, folder = nnc.load(DIGITS / "digits.onnx"), tmp_path / "graphs"
    nnc.compile(graph, tmp_path, emit="source", dump_graphs=folder)
    first, *_, last = dumps = sorted(folder.iterdir())
    assert first.name == "00-import.dot" and any("layout" in path.name for path in dumps)
    assert "Transpose" in drawn_text(first) and "Transpose" not in drawn_text(last)
    assert first.read_text().count("->") == len(graph.nodes)

    (folder / "99-mine.dot").write_text("digraph {}")
    nnc.compile(graph, tmp_path, emit="source", optimize="none", dump_graphs=folder)
    assert not list(folder.glob("*layout*")) and (folder / "99-mine.dot").exists()
    first.write_text("digraph {}")
    with pytest.raises(nnc.Error, match=r"00-import\.dot: File exists"):
        nnc.compile(graph, tmp_path, emit="source", dump_graphs=folder)


def test_names_stay_text_in_bodies_too(tmp_path):
    name = '"]; a -> b; \\N &lt; <b>é\\'
    (tmp_path / "graph.dot").write_text(format_dot(branching(name + "\0"), name), encoding="utf-8")
    text = drawn_text(tmp_path / "graph.dot")
    assert text.count(name + r"\x00") == 11 and {"Exp", "Sin", "If"} <= set(text)
