import numpy as np
import onnx
import pytest

import nnc
from benchmarks import sizes
from benchmarks.race import check, open_peers
from benchmarks.workloads import Workload, hub_file
from tests.support.environment import package

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def onnxruntime():
    package("onnxruntime", "onnxruntime")


def squares(cache, length):
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Mul(x, x) }'
    onnx.save(onnx.parser.parse_model(text), path := cache / "squares.onnx")
    return Workload("squares", {"onnx": path}, "onnx", {"x": (length,)}, [np.arange(length, dtype=np.float32)])


def test_each_size_gets_a_row_and_a_failure_does_not_stop_the_rest(tmp_path, monkeypatch, capsys):
    sweeps = {
        "narrow": sizes.Sweep({"n": (1, 4)}, squares, (5,)),
        "wide": sizes.Sweep({"n": (1, 9)}, squares, (2, 9), (9,)),
    }
    monkeypatch.setattr(sizes, "SWEEPS", sweeps)
    assert sizes.main(["--rounds", "1", "--cache", str(tmp_path)]) == 1
    printed, errors = capsys.readouterr()
    header, _, *rows = ([cell.strip() for cell in line.split("|")] for line in printed.splitlines() if "|" in line)
    cells = [dict(zip(header, row, strict=True)) for row in rows]
    assert [(row["Size"], row["Fixed"] != "-") for row in cells] == [("2", False), ("9", True)]
    assert "error: narrow" in errors


def test_the_detector_matches_onnx_runtime_and_depends_on_its_image(tmp_path):
    sweep = sizes.SWEEPS["detector"]
    workload = sweep.workload(tmp_path, 160)
    interpreter = nnc.Interpreter(nnc.load(workload.files["onnx"], sizes=sweep.sizes))
    (result,), (other,) = interpreter.run(workload.sample), interpreter.run([1 - workload.sample[0]])
    check([result], open_peers(workload, workload.sample, 1), limit=1e-5)
    assert np.abs(result - other)[:, 4:].max() > 1e-3


def test_a_file_in_the_cache_is_not_downloaded_again(tmp_path):
    (path := tmp_path / "model.onnx").touch()
    assert hub_file("no/repository", path.name, tmp_path) == path
