import json

import pytest

from tests.support.environment import package


def entry(model, engines):
    return {
        "model": model,
        "source": "onnx",
        "threads": 1,
        "flops": 1.2e8,
        "peak_gflops": 100,
        "engines": {name: {"seconds": seconds, "error": 3e-6} for name, seconds in engines.items()},
        "left_out": {},
        "ratio": 1.5,
        "ratio_quartiles": [1.25, 1.75],
    }


RESULTS = {
    "format_version": 1,
    "mode": "speed",
    "processor": "Some CPU",
    "cores": 2,
    "versions": {"nnc": "1", "LiteRT": "2", "ONNX Runtime": "3", "OpenVINO": "4"},
    "rounds": 5,
    "disabled": ["winograd"],
    "entries": [entry("a", {"nnc": 0.002, "OpenVINO": 0.003}), entry("b", {"nnc": 1.2, "ONNX Runtime": 1.8})],
    "skipped": {"d": "too old"},
    "failures": {"c": "it broke"},
}


@pytest.fixture
def report():
    package("matplotlib", "matplotlib")
    return package("benchmarks.report", "matplotlib")


def test_table_and_chart(report, tmp_path, capsys):
    (results := tmp_path / "results.json").write_text(json.dumps(RESULTS))
    assert report.main([str(results), "--chart", str(tmp_path / "chart.svg")]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "| nnc (ms) | ONNX Runtime (ms) | OpenVINO (ms) |" in lines[0]
    assert lines[2:4] == [
        "| a | onnx | 1 | 2.00 (60%) | - | 3.00 (40%) | 1.50 (1.25-1.75) | 3.0e-06 |",
        "| b | onnx | 1 | 1200 (0%) | 1800 (0%) | - | 1.50 (1.25-1.75) | 3.0e-06 |",
    ]
    assert "Some CPU, 2 core(s); nnc 1, ONNX Runtime 3, OpenVINO 4; 5 round(s); without winograd." in lines
    assert lines[-2:] == ["- d was skipped: too old", "- c FAILED: it broke"]
    chart = (tmp_path / "chart.svg").read_text()
    assert all(label in chart for label in ("2.00 ms", "1800 ms", "OpenVINO", "Some CPU"))


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({**RESULTS, "format_version": 2})])
def test_other_files_are_refused(report, content, tmp_path, capsys):
    (results := tmp_path / "results.json").write_text(content)
    assert report.main([str(results)]) == 1
    assert "results.json" in capsys.readouterr().err
