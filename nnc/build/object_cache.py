"""A cache of compiled objects. CMake runs this file as the compiler's launcher, so it imports nothing of nnc.

An object's key is its preprocessed source and its command. Whatever goes wrong with the cache, the compiler runs.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "NNC_OBJECT_CACHE"
_MOST_BYTES = 256 * 2**20
_OUTPUT_OPTIONS = ("-o", "-MF", "-MT")
_DIGEST_BYTES = 32


def prune(folder: Path, most_bytes: int = _MOST_BYTES) -> None:
    """Remove the entries that were used longest ago."""
    with suppress(OSError):  # Another build may be doing the same.
        entries = sorted(((entry.stat(), entry) for entry in folder.iterdir()), key=lambda each: -each[0].st_mtime)
        for status, entry in entries:
            if (most_bytes := most_bytes - status.st_size) < 0:
                entry.unlink(missing_ok=True)


def _key(command: list[str]) -> str | None:
    pairs = zip(["", *command], command, strict=False)
    words = [word for before, word in pairs if {before, word}.isdisjoint(_OUTPUT_OPTIONS) and word not in ("-c", "-MD")]
    # With the macros, which tell the compiler's version and what -march=native means here.
    source = subprocess.run([*words, "-E", "-P", "-dD"], capture_output=True)
    if source.returncode or not source.stdout or b".incbin" in source.stdout:
        return None
    compiler = Path(shutil.which(words[0]) or words[0]).stat()
    text = b"\0".join([*map(os.fsencode, words), b"%d %d" % (compiler.st_size, compiler.st_mtime_ns), source.stdout])
    return hashlib.sha256(text.replace(os.fsencode(os.environ["TMPDIR"]), b"")).hexdigest()  # Each build has its own.


def _launch(command: list[str]) -> int:
    if (key := _key(command)) is None:
        return subprocess.call(command)
    entry, output = Path(os.environ[FOLDER_VARIABLE], key), Path(command[command.index("-o") + 1])
    with suppress(OSError):
        stored = entry.read_bytes()
        if hashlib.sha256(content := stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            output.write_bytes(content)
            os.utime(entry)
            return 0
    if status := subprocess.call(command):
        return status
    with suppress(OSError):
        content, partial = output.read_bytes(), entry.with_suffix(f".{os.getpid()}")
        entry.parent.mkdir(0o700, parents=True, exist_ok=True)
        partial.write_bytes(hashlib.sha256(content).digest() + content)
        partial.replace(entry)
    return 0


if __name__ == "__main__":
    sys.exit(_launch(sys.argv[1:]))
