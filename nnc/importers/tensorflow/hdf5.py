"""A trial reading of a Keras file's HDF5 structure. On a damaged one, the HDF5 library can crash or loop for ever."""

import subprocess
import sys
from pathlib import Path

from nnc.errors import InvalidModel

_CPU_SECONDS, _BYTES_PER_FURTHER_SECOND = 5, 10**7

_TRIAL = """
import contextlib, resource, sys, zipfile
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[2]),) * 2)
import h5py

def read_attributes(_, item):
    for name in item.attrs:
        with contextlib.suppress(Exception):
            item.attrs[name]

source = zipfile.ZipFile(sys.argv[1]).open("model.weights.h5") if sys.argv[3] == ".keras" else sys.argv[1]
with h5py.File(source) as file:
    read_attributes("/", file)
    file.visititems(read_attributes)
"""


def require_readable(path: Path, suffix: str) -> None:
    """Only a signal counts. Keras meets any exception too, and says more about it."""
    seconds = _CPU_SECONDS + path.stat().st_size // _BYTES_PER_FURTHER_SECOND
    command = [sys.executable, "-P", "-c", _TRIAL, str(path), str(seconds), suffix]
    if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode < 0:
        raise InvalidModel(f"{path} is damaged: the HDF5 library crashes or hangs on it", "download or save it again")
