"""Races nnc against other inference engines; run `python -m benchmarks --help`."""

import os
import sys

# Both engines report their use over the network as they are imported, so this must come first. OpenVINO falls back
# on a stub when its telemetry package cannot be imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
