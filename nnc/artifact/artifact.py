"""An artifact: a folder with a model's sources, its library and a manifest."""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from nnc.artifact.cmake import CMakeBuilder
from nnc.artifact.folder import replacing_artifact
from nnc.artifact.library import Library
from nnc.artifact.manifest import MANIFEST, Manifest, TensorInfo, describe, read_manifest, write_manifest
from nnc.artifact.session import Session
from nnc.emit import Project, write_project
from nnc.errors import Error
from nnc.sequence import Sequence
from nnc.targets import Target, host_architecture

_log = logging.getLogger(__name__)


def build_artifact(
    sequence: Sequence,
    out_dir: str | os.PathLike[str],
    *,
    name: str,
    target: Target,
    emit: str,
    weights_mode: str,
    profiling: bool = False,
    details: Mapping[str, Any] | None = None,
) -> Artifact:
    """Write and build `sequence` in `out_dir`. If that fails, the folder stays as it was."""
    project = Project(name, target, emit, weights_mode, profiling)
    builder = None if emit == "source" else _builder_for(target.architecture)
    with replacing_artifact(Path(out_dir)) as staging:
        _log.info("writing the sources of %s", name)
        sources = write_project(sequence, project, staging.path)
        manifest = describe(sequence, project, staging.path, sources, details or {})
        staging.claim(manifest["files"])
        if builder and project.library:
            builder.build(staging.path, name, emit == "shared", [project.library, project.example], staging.path)
        write_manifest(manifest, staging.path)
    return Artifact.open(out_dir)


class Artifact:
    """What `nnc.compile` wrote. `library` and `example_program` are None if that was only the sources."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path = path
        self.manifest = manifest
        self.name = manifest["name"]
        self.inputs = [TensorInfo.from_json(port) for port in manifest["inputs"]]
        self.outputs = [TensorInfo.from_json(port) for port in manifest["outputs"]]
        self.library = path / manifest["library"] if manifest["library"] else None
        self.example_program = path / manifest["example_program"] if manifest["example_program"] else None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Artifact:
        folder = Path(path).absolute()
        manifest = read_manifest(folder)
        try:
            return cls(folder, manifest)
        except (KeyError, TypeError, ValueError) as problem:
            raise Error(f"{folder / MANIFEST} is damaged: {problem!r}", "compile the model again") from None

    def session(self, *, threads: int = 1) -> Session:
        """An instance of the model, with its own memory and threads."""
        _require_host(self.manifest["architecture"], "run")
        if read_manifest(self.path) != self.manifest:
            raise Error(f"{self.path} has been compiled into since it was opened", "open it again with Artifact.open")
        library = self.library if self.library and self.manifest["emit"] == "shared" else self._temporary_library
        weights = self.path / self.manifest["weights_file"] if self.manifest["weights_mode"] == "file" else None
        instance = Library(library, self.name, self.inputs, self.outputs, threads, weights)
        return Session(instance, self.inputs, self.outputs, len(self.manifest["calls"] or ()))

    @cached_property
    def _temporary_library(self) -> Path:
        """Only a shared library can be loaded, so the other kinds get one for as long as this object lives."""
        folder = Path(tempfile.mkdtemp(prefix="nnc-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        library = f"lib{self.name}.so"
        _builder_for(self.manifest["architecture"]).build(self.path, self.name, True, [library], folder)
        return folder / library

    def __repr__(self) -> str:
        return f"Artifact({self.name!r}, {str(self.path)!r})"


def _builder_for(architecture: str | None) -> CMakeBuilder:
    _require_host(architecture, "build")
    return CMakeBuilder()


def _require_host(architecture: str | None, action: str) -> None:
    if architecture not in (None, host_architecture()):
        raise Error(
            f"cannot {action} code for {architecture} on this {host_architecture()} machine",
            "compile with --emit source, and build the folder with CMake on the device or with a cross toolchain",
        )
