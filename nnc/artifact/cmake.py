"""Building a generated project with CMake, as its user would."""

import logging
import os
import re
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
from nnc.targets import Toolchain

_log = logging.getLogger(__name__)
_SHOWN_LINES = 40


class CMakeBuilder:
    def __init__(self, toolchain: Toolchain, subject: str | None = None) -> None:
        """`subject` names the sources in messages, unless they are a model's."""
        self._toolchain, self._subject = toolchain, subject

    def build(self, sources: Path, name: str, shared: bool, products: list[str], destination: Path) -> None:
        """Build the files `products` of the project `name` into `destination`, and leave nothing else behind."""
        _log.info("building %s with %s", products[0], self._toolchain.name)
        with tempfile.TemporaryDirectory(prefix="nnc-build-") as temporary:
            link, tree = Path(temporary, "sources"), Path(temporary, "build")
            link.symlink_to(sources.absolute())  # CMake cannot spell every path.
            settings = {
                "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
                "CMAKE_BUILD_TYPE": "Release",
                # The kernels' mangled names would be a fifth of the code's size.
                "CMAKE_SHARED_LINKER_FLAGS_RELEASE": "-s",
                "CMAKE_EXE_LINKER_FLAGS_RELEASE": "-s",
                # The build itself shows whether the compilers work, so save CMake its trial runs.
                "CMAKE_C_COMPILER_FORCED": "ON",
                "CMAKE_CXX_COMPILER_FORCED": "ON",
                f"{name}_SHARED": "ON" if shared else "OFF",
                f"{name}_INSTALL": "OFF",
                **self._toolchain.settings,
            }
            if self._toolchain.file:
                settings["CMAKE_TOOLCHAIN_FILE"] = link / self._toolchain.file
            definitions = [f"-D{key}={value}" for key, value in settings.items()]
            self._cmake(temporary, "-S", str(link), "-B", str(tree), "-G", "Ninja", *definitions)
            self._cmake(temporary, "--build", str(tree), "--target", *products)
            for product in products:
                shutil.move(tree / product, destination / product)

    def _cmake(self, temporary: str, *arguments: str) -> None:
        sources = Path(temporary, "sources")
        command = [str(Path(cmake.CMAKE_BIN_DIR, "cmake")), *arguments]
        _log.debug("%s", shlex.join(command))
        # Zig would otherwise keep a copy of every object, weights and all, in the user's cache.
        scratch = {"TMPDIR": temporary, "ZIG_LOCAL_CACHE_DIR": str(Path(temporary, "zig"))}
        environment = {**os.environ, **self._toolchain.environment, **scratch}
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
            if (sources / "custom").is_dir() and re.search(
                r"FAILED: .*/custom/|undefined (reference|symbol)", "\n".join(lines)
            ):
                raise Error(
                    f"the source of a custom operator did not build with {self._toolchain.name}:\n{shown}",
                    "it is C11 or C++17, and may use libc and libm, but neither exceptions nor libstdc++",
                )
            raise Error(
                f"{self._subject or 'the generated code'} did not build with {self._toolchain.name}:\n{shown}",
                "it needs g++ or clang++ with C++17 (see --toolchain)"
                + ("" if self._subject else "; --emit source writes it without building"),
            )
