"""Running other programs."""

import subprocess
import sys
from pathlib import Path

import nnc

ROOT = Path(__file__).parent.parent

Command = list[str | Path]


def python_module(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-m", f"benchmarks.{name}", *arguments]


def output_of(command: Command, purpose: str, hint: str | None = None) -> str:
    """It runs in the repository's root, so paths in the command must be absolute."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    except OSError as error:
        raise nnc.Error(f"cannot {purpose}: {command[0]}: {error.strerror}", hint) from None
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise nnc.Error(f"cannot {purpose}: {last_line or f'exit status {done.returncode}'}", hint)
    return done.stdout
