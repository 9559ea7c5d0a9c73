"""From a sequence to an artifact's folder."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnc.build.cmake import CMakeBuilder
from nnc.build.description import describe, sources_digest
from nnc.build.elf import check_program
from nnc.build.firmware import choice_for, lack_of_room
from nnc.build.folder import replacing_artifact
from nnc.build.footprint import measure
from nnc.build.manifest import REPORT, Manifest, write_manifest
from nnc.emit import Project, SelfTest, write_project
from nnc.sequence import Sequence
from nnc.targets import Target, Toolchain, ToolchainChoice

_log = logging.getLogger(__name__)


def build_artifact(
    sequence: Sequence,
    out_dir: str | os.PathLike[str],
    *,
    name: str,
    target: Target,
    emit: str | None,
    weights_mode: str,
    profiling: bool = False,
    error_texts: bool = True,
    choice: ToolchainChoice | None = None,
    self_test: SelfTest | None = None,
    details: Mapping[str, Any] | None = None,
    report: str | None = None,
) -> None:
    """Write and build `sequence` in `out_dir`. If that fails, the folder stays as it was."""
    emit = emit or ("static" if target.system == "bare" else "shared")
    project = Project(name, target, emit, weights_mode, profiling, self_test, error_texts)
    choice = choice_for(sequence, target, choice or ToolchainChoice())
    toolchain = None if emit == "source" else choice.find(target)
    with replacing_artifact(Path(out_dir)) as staging:
        _log.info("writing the sources of %s", name)
        sources = write_project(sequence, project, staging.path)
        manifest = describe(sequence, project, choice, staging.path, sources, details or {})
        if report:
            (staging.path / REPORT).write_text(report, encoding="utf-8")
            manifest["files"] = sorted([*manifest["files"], REPORT])
        staging.reserve(manifest["files"])
        if toolchain and project.library:
            _build(sequence, project, toolchain, manifest, staging.path, sources)
        write_manifest(manifest, staging.path)


def _build(
    sequence: Sequence, project: Project, toolchain: Toolchain, manifest: Manifest, folder: Path, sources: list[str]
) -> None:
    """Brings the `manifest` up to date with what the build finds."""
    name, products, is_shared = project.name, project.products, project.emit == "shared"
    if problem := lack_of_room(manifest):
        _log.warning("%s has no example firmware: %s", name, problem)
        products.remove(project.example)
        manifest["files"].remove(project.example)
        manifest["example_program"] = None
    probe = [f"{name}_footprint"] if project.target.system == "bare" and not project.profiling else []
    CMakeBuilder(toolchain).build(folder, name, is_shared, [*products, *probe], folder, fresh=True)
    if manifest["example_program"]:
        check_program(folder / project.example, project.target, toolchain, *[folder / products[0]] * is_shared)
    for program in probe:
        footprint = measure(folder / program, name, sequence)
        (folder / program).unlink()
        write_project(sequence, replace(project, footprint=footprint), folder)  # Only the header changes.
        manifest["sources_sha256"] = sources_digest(project, folder, sources)
        manifest["flash_bytes"], manifest["stack_bytes"] = footprint
