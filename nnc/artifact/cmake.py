"""Building a generated project with CMake, as its user would."""

import logging
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import cmake
import ninja

from nnc.errors import Error

_log = logging.getLogger(__name__)
_SHOWN_LINES = 40


class CMakeBuilder:
    """Builds for this machine, with the compilers that CC and CXX name, or else the system's."""

    def __init__(self) -> None:
        self._compilers = {
            "CXX": _find_compiler("CXX", "C++", ("c++", "g++", "clang++")),
            "CC": _find_compiler("CC", "C", ("cc", "gcc", "clang")),
        }

    def build(self, sources: Path, name: str, shared: bool, products: list[str], destination: Path) -> None:
        """Build the files `products` of the project `name` into `destination`, and leave nothing else behind."""
        _log.info("building %s with %s", products[0], self._compilers["CXX"])
        with tempfile.TemporaryDirectory(prefix="nnc-build-") as temporary:
            link, tree = Path(temporary, "sources"), Path(temporary, "build")
            link.symlink_to(sources.absolute())  # CMake cannot spell every path.
            settings = {
                "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
                "CMAKE_BUILD_TYPE": "Release",
                # The kernels' mangled names would be a fifth of the code's size.
                "CMAKE_SHARED_LINKER_FLAGS_RELEASE": "-s",
                # The build itself shows whether the compilers work, so save CMake its trial runs.
                "CMAKE_C_COMPILER_FORCED": "ON",
                "CMAKE_CXX_COMPILER_FORCED": "ON",
                f"{name}_SHARED": "ON" if shared else "OFF",
                f"{name}_INSTALL": "OFF",
            }
            definitions = [f"-D{key}={value}" for key, value in settings.items()]
            self._cmake(temporary, "-S", str(link), "-B", str(tree), "-G", "Ninja", *definitions)
            self._cmake(temporary, "--build", str(tree), "--target", *products)
            for product in products:
                shutil.move(tree / product, destination / product)

    def _cmake(self, temporary: str, *arguments: str) -> None:
        command = [str(Path(cmake.CMAKE_BIN_DIR, "cmake")), *arguments]
        _log.debug("%s", shlex.join(command))
        environment = {**os.environ, **self._compilers, "TMPDIR": temporary}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
        ) as process:
            try:
                output = process.communicate()[0].decode(errors="replace")
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)  # Ninja passes it on to the compilers.
                process.communicate()  # Let them stop before their folder goes.
                raise
        _log.debug("%s", output)
        if process.returncode:
            lines = output.strip().splitlines()
            first_error = next((index for index, line in enumerate(lines) if "error:" in line), 0)
            shown = "\n".join(f"  {line}" for line in lines[max(first_error - 5, 0) :][:_SHOWN_LINES])
            raise Error(
                f"the generated code did not build with {self._compilers['CXX']}:\n{shown}",
                "it needs g++ or clang++ with C++17 (set CXX and CC); --emit source writes it without building",
            )


def _find_compiler(variable: str, language: str, usual_names: tuple[str, ...]) -> str:
    way_out = f"install g++ or clang, name a compiler in {variable}, or compile with --emit source"
    if chosen := os.environ.get(variable, "").strip():
        if not (shutil.which(chosen) or shutil.which(chosen.split()[0])):  # It may carry arguments.
            raise Error(f"the {language} compiler {chosen!r}, which {variable} names, was not found", way_out)
        return chosen
    for name in usual_names:
        if shutil.which(name):
            return name
    raise Error(f"no {language} compiler was found", way_out)
