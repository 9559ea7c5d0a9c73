"""Building a generated project with CMake, as its user would."""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import cmake
import ninja

from nnc.build import object_cache
from nnc.errors import Error
from nnc.progress import advance
from nnc.targets import Toolchain

_log = logging.getLogger(__name__)
_SHOWN_LINES = 40
_STATUS = re.compile(r"\[(\d+)/(\d+)] ")
_LEAST_FREE_BYTES = 2**20
_NO_ROOM = re.compile("No space left|NoSpaceLeft|Disk ?[Qq]uota")
# How GCC, Clang and zig refuse another processor's flags. ARM64 needs no flag, so there the header is missing.
_OTHER_PROCESSOR = re.compile(
    r"(?<=error: )(?:(?:unrecognized|unsupported|bad) .*[\u2018']-m|unknown target CPU|.* no LLVM CPU feature).*"
    r"|runtime/simd/.*arm_neon.h: No such file"
)
_MORE_ROOM = "make room there, or name another folder in TMPDIR"


class CMakeBuilder:
    def __init__(self, toolchain: Toolchain, subject: str | None = None) -> None:
        """`subject` names the sources in messages, unless they are a model's."""
        self._toolchain, self._subject = toolchain, subject
        self._objects = _user_cache("nnc") / "objects"
        self._zig_cache = _writable_zig_cache() if toolchain.name == "zig" else None

    def build(
        self, sources: Path, name: str, shared: bool, products: list[str], destination: Path, fresh: bool = False
    ) -> None:
        """Build the files `products` of the project `name` into `destination`, and leave nothing else behind.

        The weights of a `fresh` project need no check.
        """
        _log.info("building %s with %s", products[0], self._toolchain.name)
        with ExitStack() as cleanup:
            try:
                temporary = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nnc-build-"))
                link, tree = Path(temporary, "sources"), Path(temporary, "build")
                link.symlink_to(sources.absolute())  # CMake cannot spell every path.
                python, launcher = Path(temporary, "python"), Path(temporary, "object_cache.py")
                python.symlink_to(Path(sys.executable).resolve())
                launcher.symlink_to(object_cache.__file__)
            except OSError as problem:
                raise Error(f"cannot make a temporary folder to build in: {problem}", _MORE_ROOM) from None
            settings = {
                "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
                "CMAKE_CXX_COMPILER_LAUNCHER": f"{python};-I;-S;{launcher}",
                "CMAKE_BUILD_TYPE": "Release",
                # The kernels' mangled names would be a fifth of the code's size, and a build ID reads all the weights.
                "CMAKE_SHARED_LINKER_FLAGS_RELEASE": "-s -Wl,--build-id=none",
                "CMAKE_EXE_LINKER_FLAGS_RELEASE": "" if f"{name}_footprint" in products else "-s",
                # The build itself shows whether the compilers work, so save CMake its trial runs.
                "CMAKE_C_COMPILER_FORCED": "ON",
                "CMAKE_CXX_COMPILER_FORCED": "ON",
                f"{name}_SHARED": "ON" if shared else "OFF",
                f"{name}_INSTALL": "OFF",
                f"{name}_WEIGHTS_CHECKED": "ON" if fresh else "OFF",
                **self._toolchain.settings,
            }
            if self._toolchain.file:
                settings["CMAKE_TOOLCHAIN_FILE"] = link / self._toolchain.file
            definitions = [f"-D{key}={value}" for key, value in settings.items()]
            self._cmake(temporary, "-S", str(link), "-B", str(tree), "-G", "Ninja", *definitions)
            self._cmake(temporary, "--build", str(tree), "--target", *products)
            object_cache.prune(self._objects)
            for product in products:
                if not (tree / product).exists():
                    raise self._other_system()
                shutil.move(tree / product, destination / product)

    def _cmake(self, temporary: str, *arguments: str) -> None:
        command = [str(Path(cmake.CMAKE_BIN_DIR, "cmake")), *arguments]
        _log.debug("%s", shlex.join(command))
        # Zig would otherwise keep a copy of every object, weights and all, in the user's cache.
        scratch = {"TMPDIR": temporary, "ZIG_LOCAL_CACHE_DIR": str(Path(temporary, "zig"))}
        scratch |= {"NINJA_STATUS": "[%f/%t] ", object_cache.FOLDER_VARIABLE: str(self._objects)}
        if self._toolchain.name == "zig":
            scratch["ZIG_GLOBAL_CACHE_DIR"] = str(self._zig_cache or Path(temporary, "zig"))
        cores = {"CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0)))}  # More would only cost memory.
        environment = {**cores, **os.environ, **self._toolchain.environment, **scratch}
        with subprocess.Popen(
            command,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
            errors="replace",
        ) as process:
            try:
                output = ""
                for line in process.stdout or ():
                    output += line
                    if status := _STATUS.match(line):
                        advance(*map(int, status.groups()))
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)  # Ninja passes it on to the compilers.
                process.communicate()  # Let them stop before their folder goes.
                raise
        _log.debug("%s", output)
        if process.returncode:
            raise self._failure(output, Path(temporary))

    def _other_system(self) -> Error:
        """Windows and macOS give the products other names."""
        return Error(
            f"{self._toolchain.name} builds for another operating system than the target's",
            "for Windows or macOS, compile with --emit source and run CMake yourself",
        )

    def _failure(self, output: str, temporary: Path) -> Error:
        lines = output.strip().splitlines()
        first_error = next((index for index, line in enumerate(lines) if "error:" in line), 0)
        shown = "\n".join(f"  {line}" for line in lines[max(first_error - 5, 0) :][:_SHOWN_LINES])
        subject = self._subject or "the generated code"
        # CMake does not always say why it could not write.
        if _NO_ROOM.search(output) or shutil.disk_usage(temporary).free < _LEAST_FREE_BYTES:
            folders = " or ".join(map(str, filter(None, (temporary.parent, self._zig_cache))))
            return Error(f"{folders} has no room to build {subject}:\n{shown}", _MORE_ROOM)
        if "check_weights.cmake:" in output:
            return Error(f"the weights file is damaged:\n{shown}", "copy it again, or compile the model again")
        if refusal := _OTHER_PROCESSOR.search(output):
            return Error(
                f"{self._toolchain.name} is for another architecture than the target's, or is too old: {refusal[0]}",
                "choose a --toolchain for the target, or the --target of this toolchain",
            )
        if "ninja: error: unknown target" in output:
            return self._other_system()
        if (temporary / "sources/custom").is_dir() and re.search(
            r"FAILED: .*/custom/|undefined (reference|symbol)", output
        ):
            hint = "it is C11 or C++17, and may use libc and libm, but neither exceptions nor libstdc++"
            if (temporary / "sources/board").is_dir():
                hint += "; firmware has neither a heap nor files, and only --toolchain gnu has a C library for it"
            return Error(f"the source of a custom operator did not build with {self._toolchain.name}:\n{shown}", hint)
        hint = "it needs g++ or clang++ with C++17, for the target's architecture (see --toolchain)"
        if re.search("Killed|[Oo]ut of memory|memory exhausted", output):
            hint = "the compiler seems to have run out of memory"
        elif re.search("Permission denied|Read-only file system", output):
            hint = "let the compiler use the file or folder that it names"
        return Error(
            f"{subject} did not build with {self._toolchain.name}:\n{shown}",
            hint + ("" if self._subject else "; --emit source writes it without building"),
        )


def _user_cache(name: str) -> Path:
    usual = Path("/", os.path.expanduser("~/.cache"))  # noqa: PTH111 - Without a home it keeps the ~, and never raises.
    return Path(os.environ.get("XDG_CACHE_HOME") or usual, name).absolute()


def _writable_zig_cache() -> Path | None:
    """Where zig keeps the C library's start files between builds."""
    folder = Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or _user_cache("zig")).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as problem:
        way_out = "name a writable folder in ZIG_GLOBAL_CACHE_DIR"
        _log.warning("zig is slower without its cache, %s (%s); %s", folder, problem.strerror, way_out)
        return None
    return folder
