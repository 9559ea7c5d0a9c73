"""The weights file. cpp_runtime/model/weights.h reads it, and describes the format."""

import hashlib
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from nnc.ir import ALIGNMENT
from nnc.weights.store import WeightStore

_MAGIC = b"NNCWGHTS"
_PLAIN_VERSION, _HALVED_VERSION = 1, 2
_LANES = ALIGNMENT // 4
_BLOCK_BYTES = 2**18
_MIXER = 0x9E3779B97F4A7C15


def write_weights(weights: WeightStore, path: Path) -> int:
    """Returns their checksum."""
    with path.open("w+b") as file:
        file.write(bytes(ALIGNMENT))
        file.writelines(weights.chunks())
        assert file.tell() == ALIGNMENT + weights.stored_size, "the weights' parts do not add up to their size"
        file.seek(ALIGNMENT)
        checksum = _checksum(file)
        file.seek(0)
        version = _HALVED_VERSION if weights.unpacked_size else _PLAIN_VERSION
        file.write(struct.pack("<8sQQQ", _MAGIC, version, weights.stored_size, checksum))
    return checksum


def weights_digest(path: Path) -> str:
    """For the generated project, which looks for damage with it. Both Python and CMake compute SHA-1 quickly."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(usedforsecurity=False)).hexdigest()


def _checksum(file: BinaryIO) -> int:
    sums, sums_of_sums = np.zeros((2, _LANES), np.uint64)
    while block := file.read(_BLOCK_BYTES):
        lines = np.frombuffer(block, "<u4").reshape(-1, _LANES).astype(np.uint64)
        # A line is in every running sum from its own to the block's last.
        repeats = np.arange(len(lines), 0, -1, dtype=np.uint64)
        sums_of_sums += sums * repeats[0] + repeats @ lines
        sums += lines.sum(axis=0)
    checksum = 0
    for value in (*sums.tolist(), *sums_of_sums.tolist()):
        checksum = (checksum ^ value) * _MIXER % 2**64
        checksum ^= checksum >> 32
    return checksum
