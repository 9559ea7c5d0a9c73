"""The JSON file of a benchmark run."""

import json
import os
import platform
from pathlib import Path
from typing import Any

import nnc
from benchmarks.peers import PEERS

FORMAT_VERSION = 1

Results = dict[str, Any]


def new_results(mode: str, rounds: int, disabled: list[str]) -> Results:
    """`entries` gets one for each model and thread count."""
    return {
        "format_version": FORMAT_VERSION,
        "mode": mode,
        "processor": _processor(),
        "cores": len(os.sched_getaffinity(0)),
        "versions": {"nnc": nnc.__version__} | {name: peer.version for name, peer in PEERS.items() if peer.folder},
        "rounds": rounds,
        "disabled": disabled,
        "entries": [],
        "skipped": {},
        "failures": {},
    }


def write_results(results: Results, path: Path) -> None:
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_text(json.dumps(results, indent=1) + "\n")
        partial.replace(path)
    except OSError as error:
        raise nnc.Error(f"cannot write {path}: {error.strerror}") from None


def read_results(path: Path) -> Results:
    try:
        results = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise nnc.Error(f"cannot read {path}: {error}") from None
    if not isinstance(results, dict) or results.get("format_version") != FORMAT_VERSION or "entries" not in results:
        raise nnc.Error(f"{path} does not hold results of version {FORMAT_VERSION}", "write it with --json")
    return results


def engines_of(results: Results) -> list[str]:
    """Those that took part at all, nnc first."""
    return [name for name in results["versions"] if any(name in entry["engines"] for entry in results["entries"])]


def setting(results: Results) -> str:
    versions = ", ".join(f"{name} {results['versions'][name]}" for name in engines_of(results))
    disabled = f"; without {', '.join(results['disabled'])}" if results["disabled"] else ""
    return f"{results['processor']}, {results['cores']} core(s); {versions}; {results['rounds']} round(s){disabled}"


def _processor() -> str:
    fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return next((value.strip() for key, _, value in fields if key.strip() == "model name"), platform.machine())
