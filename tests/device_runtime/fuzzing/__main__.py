"""Fuzzes the runtime's package loader with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import cmake
import ninja

from nnc.build.runtime_target import target_files
from nnc.resources import CPP_RUNTIME
from nnc.targets import find_target
from tests.device_runtime.fuzzing.seeds import LONGEST, seeds
from tests.support.environment import ROOT
from tests.support.native import without_address_randomisation


def build(folder, target):
    for name, text in target_files(find_target(target)).items():
        if not (folder / name).exists() or (folder / name).read_text() != text:
            (folder / name).write_text(text)
    settings = {
        "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
        "CMAKE_C_COMPILER": "clang",
        "CMAKE_CXX_COMPILER": "clang++",
        "NNC_RUNTIME_DIR": CPP_RUNTIME / "device_runtime",
        "NNC_TARGET_DIR": folder,
    }
    program, definitions = Path(cmake.CMAKE_BIN_DIR, "cmake"), [f"-D{key}={x}" for key, x in settings.items()]
    subprocess.run([program, "-S", Path(__file__).parent, "-B", folder, "-G", "Ninja", *definitions], check=True)
    subprocess.run([program, "--build", folder], check=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.device_runtime.fuzzing", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="default: 600")
    parser.add_argument("--target", default="host", help="whose kernels to build; default: host")
    parser.add_argument(
        "--folder", type=Path, default=ROOT / "build" / "fuzzing", help="keeps the build and the corpus"
    )
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    (corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
    build(folder, arguments.target)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = f"-max_total_time={arguments.seconds}", f"-max_len={LONGEST}", "-timeout=30", "-print_funcs=0"
    command = [
        *without_address_randomisation(),
        folder / "package_fuzzer",
        *limits,
        f"-artifact_prefix={folder}/",
        corpus,
    ]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], "NNC_LOG_LEVEL": "0"}).returncode


if __name__ == "__main__":
    sys.exit(main())
