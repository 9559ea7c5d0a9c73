"""Where the device runtime put each layer, and sessions in a process of their own, for tools that wrap one."""

import ctypes
import pickle
import re
import sys
from pathlib import Path

from tests.support.nnfw import Refused, Session


def placement(log):
    """From the runtime's notes: each layer's backend, operator and name, in the order of the schedule."""
    return re.findall(r"^nnfw: (cpu|opencl) (\w+) '(.*)'$", log, re.MULTILINE)


def on_opencl(log):
    return {name for backend, _, name in placement(log) if backend == "opencl"}


def run_apart(launch, folder, runtime, model, arrays, **config):
    """`launch` runs a command and gives its output. Returns the outputs or the refusal's message, and that log."""
    job = folder / "job.pickle"
    job.write_bytes(pickle.dumps((str(runtime / "libnnfw.so"), model, arrays, config)))
    log = launch(sys.executable, "-m", __name__, job)
    return pickle.loads(job.read_bytes()), log


if __name__ == "__main__":
    job = Path(sys.argv[1])
    library, model, arrays, config = pickle.loads(job.read_bytes())
    try:
        result = Session(ctypes.CDLL(library), model, **config).run(arrays)
    except Refused as refusal:
        result = str(refusal)
    job.write_bytes(pickle.dumps(result))
