"""From a graph to a package."""

import logging
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from nnc import api
from nnc.api import StrPath
from nnc.errors import Error, require_known
from nnc.ir import Graph
from nnc.package.archive import check_destination, store
from nnc.package.contents import Contents
from nnc.progress import step
from nnc.scheduling import BACKENDS
from nnc.targets import ToolchainChoice, find_target

_log = logging.getLogger(__name__)

T = TypeVar("T", bound=StrPath)


def write_package(
    graph: Graph,
    path: StrPath,
    *,
    folder: bool | None = None,
    artifacts: Iterable[str] = (),
    profiles: Iterable[StrPath] = (),
    plugins: Iterable[StrPath] = (),
    kernel_targets: Iterable[str] = (),
    optimize: str = "speed",
    toolchain: StrPath | None = None,
    sysroot: StrPath | None = None,
) -> Path:
    """Write the graph as an NN Package: a zip, or a folder if `path` is one or has no suffix, unless `folder` says.

    `artifacts` are libraries to compile into it, each as "TARGET" or "TARGET:BACKEND", under `optimize`, `toolchain`
    and `sysroot`. `profiles` are files to carry; a hetero artifact is scheduled from that of its target.
    `plugins` are the Python files of the graph's custom operators, to carry beside their kernels. Those are
    built for `kernel_targets`; by default for the artifacts' targets, or without any for the host.
    """
    graph, path = api.require_graph(graph), Path(path)
    as_folder = (path.is_dir() or not path.suffix) if folder is None else folder
    wanted = dict.fromkeys(map(_target_and_backend, _listed(artifacts)))
    chosen = list(map(find_target, _listed(kernel_targets) or [target for target, _ in wanted]))
    try:
        _protect_source(graph, path)
        check_destination(path, as_folder)
        with step("Writing Circle"):
            contents = Contents(graph, list(map(Path, _listed(plugins))), has_artifacts=bool(wanted))
        measured = {contents.add_profile(Path(profile)): profile for profile in _listed(profiles)}
    except OSError as problem:
        raise Error(f"cannot read {problem.filename}: {problem.strerror}") from None
    schedules = {target: measured.get(target, measured.get(None)) for target, backend in wanted if backend == "hetero"}
    if lacking := [target for target, profile in schedules.items() if profile is None]:
        hint = "measure one with `nnc profile MODEL -o FILE`, and give it with --profile"
        raise Error(f"the hetero artifact needs a profile of {lacking[0]}", hint)
    if contents.has_custom_operators:
        for machine in dict.fromkeys(chosen):
            contents.add_kernels(machine, ToolchainChoice.of(toolchain, sysroot))
        if not chosen:
            _add_host_kernels(contents)
    build = partial(api.compile, graph, optimize=optimize, toolchain=toolchain, sysroot=sysroot, self_test=False)
    for target, backend in wanted:
        with TemporaryDirectory(prefix="nnc-") as scratch:
            profile = schedules[target] if backend == "hetero" else None
            contents.add_artifact(build(scratch, target=target, backend=backend, profile=profile))
    store(contents.files, path, as_folder)
    return path


def _add_host_kernels(contents: Contents) -> None:
    try:
        contents.add_kernels(find_target("host"), ToolchainChoice())
    except Error as error:  # Nobody asked for code, and the package is still good for compiling.
        _log.warning("the runtime will not run this package's custom operators: %s", error.message)


def _listed(given: T | Iterable[T]) -> list[T]:
    """A lone string is one item, not a list of letters."""
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _target_and_backend(artifact: str) -> tuple[str, str]:
    target, _, backend = str(artifact).partition(":")
    backend = backend or "cpu"
    require_known("backend", backend, BACKENDS)
    return find_target(target).name, backend


def _protect_source(graph: Graph, path: Path) -> None:
    files = (source.path, source.weights) if (source := graph.source) else ()
    if any(file and file.resolve() == path.resolve() for file in files):
        raise Error(f"the package would replace its own model, {path}", "choose another name with -o")
