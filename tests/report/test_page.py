import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.ir import Graph, placeholder
from nnc.scheduling import DeviceProfile, OperatorTime, TransferCost, fingerprint
from tests.support.branching import branching
from tests.support.environment import tool
from tests.support.graphs import conv, graph_of, tensor
from tests.support.models import DIGITS
from tests.support.native import run

ODD = '</title></script><img src=x onerror="alert(1)"> &amp; {{ 7 * 7 }} \\N \'é'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append(SimpleNamespace(tag=tag, attributes=dict(attributes), text=""))
        if tag not in ("meta", "link", "input"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self._open.pop().tag == tag

    def handle_data(self, data):
        for element in self._open:
            element.text += data

    def layers(self, tag):
        return [each for each in self.elements if each.tag == tag and "data-layer" in each.attributes]


def report(graph, folder, **options):
    artifact = nnc.compile(graph, folder, emit="source", report=True, **options)
    return Page(artifact.report.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def digits():
    return nnc.load(DIGITS / "digits.onnx")


def measured(graph):
    """As `nnc profile --json` prints it, with call k taking k milliseconds."""
    pipeline = Pipeline.of()
    calls = [
        {"layers": call.layers, "kernel": call.kernel.method, "flops": call.flops, "seconds": k / 1e3, "device": "cpu"}
        for k, call in enumerate(pipeline.lower(graph).calls, 1)
    ]
    conditions = {"target": pipeline.target.name, "device": "qemu", "emulated": True, "threads": 1, "runs": 3}
    return {"version": 1, **conditions, "calls": calls}


def test_the_page_shows_what_was_compiled(digits, tmp_path):
    page, lowered = report(digits, tmp_path), Pipeline.of().lower(digits)
    rows = page.layers("tr")
    assert all(call.kernel.method in row.text for call, row in zip(lowered.calls, rows, strict=True))
    assert re.search(r"conv1 \+\sconv1.relu\s+Conv 3x3 \+ ReLU.*9.22 kFLOP", rows[0].text, re.DOTALL)
    assert len(page.layers("rect")) == len(lowered.arena.offsets)
    cards = page.layers("g")
    assert len(cards) == 2 + len(digits.nodes) + len(Pipeline.of().prepare(digits).nodes)
    relu = next(card for card in cards if card.text.startswith("conv1.relu"))
    assert [relu.attributes["data-layer"] in row.attributes["data-layer"].split() for row in rows[:2]] == [True, False]


def test_the_page_is_one_stable_file_of_the_artifact(digits, tmp_path):
    first = nnc.compile(digits, tmp_path, emit="source", report=True).report.read_text(encoding="utf-8")
    assert first == nnc.compile(digits, tmp_path, emit="source", report=True).report.read_text(encoding="utf-8")
    assert not re.search(r"https?:|src=|@import|url\((?!#)|href=\"(?!#|data:)", first)
    assert nnc.compile(digits, tmp_path, emit="source").report is None and not (tmp_path / "report.html").exists()
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(nnc.Error, match="did not write"):
        nnc.compile(digits, tmp_path, emit="source", report=True)


def test_names_stay_text(tmp_path):
    plain, odd = (report(branching(name), tmp_path) for name in ("plain", ODD + "\0\n\u202e\ud800"))
    assert [(each.tag, each.attributes.keys()) for each in odd.elements] == [
        (each.tag, each.attributes.keys()) for each in plain.elements
    ]
    assert all(ODD + r"\x00\n\u202e\ud800" in row.text for row in odd.layers("tr"))
    assert [row.text.split()[0] for row in plain.layers("tr")] == ["1", "2", "2a.1", "2b.1", "3"]


def test_a_model_that_computes_nothing(tmp_path):
    empty = placeholder("x", (0,), np.int8)
    assert not report(Graph([empty], {"y": empty}), tmp_path).layers("tr")


def test_the_gpu_has_its_own_arena(digits, tmp_path):
    page = report(digits, tmp_path, backend="opencl")
    assert "Arena on the GPU" in page.elements[0].text and "falling back" in page.elements[0].text
    assert len(page.layers("rect")) == len(Pipeline.of(backend="opencl").lower(digits).device_arena.offsets)


def test_times_come_from_either_kind_of_profile(tmp_path):
    graph, path = branching("layer"), tmp_path / "times.json"

    def times(**options):
        page = report(graph, tmp_path / "out", profile=path, **options)
        return [re.findall(r"([\d.]+) ms", row.text) for row in page.layers("tr")], page.elements[0].text

    path.write_text(json.dumps(measured(graph)))
    found, text = times()
    assert found == [["1.00"], ["5.00"], ["2.00"], ["3.00"], ["4.00"]] and "10.0 ms" in text and "emulated" in text

    pipeline = Pipeline.of()
    prepared = pipeline.prepare(graph)
    operators = tuple(OperatorTime("", "", k / 1e3, None) for k, _ in enumerate(prepared.nodes, 1))
    DeviceProfile(fingerprint(prepared), pipeline.target.name, "float32", 1, None, TransferCost(0, 1), operators).write(
        path
    )
    assert times()[0] == times(backend="hetero")[0] == [["1.00"], ["2.00"], [], [], ["3.00"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"calls": []}, "another model"),
        ({"target": "z80"}, "z80"),
        ({"version": 2}, "version 2"),
        ({"calls": 3}, "damaged"),
    ],
)
def test_a_profile_that_does_not_fit_is_refused(tmp_path, change, message):
    graph = branching("layer")
    (tmp_path / "times.json").write_text(json.dumps(measured(graph) | change))
    with pytest.raises(nnc.Error, match=message):
        report(graph, tmp_path / "out", profile=tmp_path / "times.json")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_script_runs_in_a_browser(tmp_path):
    path = nnc.compile(branching(ODD), tmp_path / "out", emit="source", report=True).report
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/browser"]
    shown = run(tool("chromium", "chromium"), *flags, "--enable-logging=stderr", "--dump-dom", path.as_uri())
    assert ":CONSOLE" not in shown and '<html lang="en" class="scripted">' in shown


def test_a_declined_fusion_is_listed_with_its_names_as_text(tmp_path):
    y = conv(tensor(1, 4, 4, 3), 4, name=ODD)
    page = report(graph_of(y, ops.Tanh(y, name=f"{ODD}.tanh")), tmp_path)
    (section,) = (each for each in page.elements if each.attributes.get("id") == "declined")
    assert f"{ODD}.tanhnot fused into {ODD!r}" in section.text
    assert not any(each.tag == "img" for each in page.elements)
