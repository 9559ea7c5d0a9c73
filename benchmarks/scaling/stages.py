"""`python -m benchmarks.scaling.stages MODEL DIR` writes a model's sources, and prints each stage's CPU seconds."""

import json
import logging
import sys
import time
from pathlib import Path

from nnc import api, progress
from nnc.importers.registry import importer


class _Stopwatch(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.__dict__["begins"]:
            self.seconds.append(-time.process_time())
        else:
            self.seconds[-1] += time.process_time()


def main(model: Path, folder: Path) -> None:
    importer("onnx")  # Loading the onnx package takes the same time for any model.
    stopwatch = _Stopwatch()
    log = logging.getLogger(progress.__name__)
    log.setLevel(logging.DEBUG)
    log.addHandler(stopwatch)
    api.compile(api.load(model), folder, emit="source")
    print(json.dumps(dict(zip(("import", "passes", "lowering", "emission"), stopwatch.seconds, strict=True))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
