"""NN Packages: a zip or a folder around a Circle or TFLite model. Nothing in one is unpacked to disk, or run."""

import json
import shlex
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

from nnc import ir
from nnc.errors import Error, InvalidModel, Unsupported
from nnc.files import BAD_ARCHIVE, require_content, unpacked_size
from nnc.importers.source import SourceModel
from nnc.ir import Graph, limits

FORMAT = "nnpackage"
MANIFEST = "metadata/MANIFEST"
MAJOR_VERSION = "1"
# nnc's own part of MANIFEST.
KEY, KEY_VERSION = "nnc", 1

_MODEL_TYPES = ("circle", "tflite")
_LARGEST_MANIFEST, _LARGEST_MODEL = 2**24, 2**32

# An entry's content, by its name and its largest acceptable size. None if it is absent.
_Entries = Callable[[str, int], bytes | None]


def recognises(path: Path) -> bool:
    if path.is_dir():
        return (path / MANIFEST).exists() or path.suffix == f".{FORMAT}"
    with path.open("rb") as file:
        start = file.read(64)
    if not start.startswith(b"PK"):
        return False
    if path.suffix == f".{FORMAT}" or MANIFEST.encode() in start:
        return True
    try:
        with ZipFile(path) as archive:
            return bool(_roots(archive))
    except BAD_ARCHIVE:
        return False


def read(path: Path, weights: Path | None) -> SourceModel:
    from nnc.importers.tflite.file import ModelFile
    from nnc.importers.tflite.program import Program

    if weights is not None:
        raise Error(f"{path.name} is a package, which holds its own weights", "leave out --weights")
    name = _model_name(path, manifest := read_manifest(path))
    if (content := _entries(path)(name, _LARGEST_MODEL)) is None:
        raise _damaged(path, f"it lacks its model {name!r}")
    _require_checksums(path, manifest.get(KEY), name, content)
    limits.count_stored(len(content))
    return Program(ModelFile(path / name, content))


def checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def _require_checksums(path: Path, own: object, model_name: str, model: bytes) -> None:
    """Early packages, and those of other tools, have none. A library may have been taken out to save room."""
    if not isinstance(own, dict) or own.get("version") != KEY_VERSION:
        return

    def require(name: str, content: bytes | None, stated: object) -> None:
        if content is None or stated is None or str(stated).lower() == checksum(content):
            return
        unzip, model_file = ("", path / model_name) if path.is_dir() else ("unzip it and ", Path(model_name))
        raise InvalidModel(
            f"{path / name} is not a valid part of its package: it does not have the checksum in {MANIFEST}, "
            "so it is damaged or was replaced",
            f"copy the package again; or, to keep the model as it is now, {unzip}repack it with "
            f"`nnc package {shlex.quote(str(model_file))} -o NEW.nnpackage`",
        )

    require(model_name, model, own.get("model-checksum"))
    for listed in own.get("artifacts"), own.get("custom-libraries"):
        for entry in listed if isinstance(listed, list) else ():
            if isinstance(entry, dict) and isinstance(name := entry.get("library"), str) and not _escapes(name):
                require(name, _entries(path)(name, _LARGEST_MODEL), entry.get("checksum"))


def require_faithful_shapes(path: Path, model: SourceModel, graph: Graph) -> None:
    """nnc's own packages say at which shapes of inputs they compute what their source would."""
    own = read_manifest(path).get(KEY)
    if isinstance(own, dict) and (problem := next(_forbidden_changes(own, model, graph), None)):
        raise Unsupported(f"in {path.name}, {problem}", "give --input-shape with the model that it was made of")


def _forbidden_changes(own: dict[str, Any], model: SourceModel, graph: Graph) -> Iterator[str]:
    shapes = {model.input_tensor(x.name): x.shape for x in graph.inputs}
    for k, name in enumerate(model.inputs):
        old, new = model.declaration(tensor := model.input_tensor(name)).shape, shapes.get(tensor)
        for axis, (was, now) in enumerate(zip(old or (), new or (), strict=False)):
            if was is None or was == now:
                continue
            step = _number_at(own.get("input-steps"), k, axis)
            least, most = _bounds(own, k, axis)
            subject = f"axis {axis} of input {name!r} can change"
            if not step:
                yield f"{subject} not at all from {was}"
            elif (now - was) % step != 0:
                yield f"{subject} only by multiples of {step} from {was}"
            elif most and not least <= ir.least(now) <= ir.most(now) <= most:
                yield f"{subject} only from {least} to {most}"


def stated_bounds(path: Path, index: int, axis: int) -> tuple[int, int]:
    """The least and the most extent along an axis of an input. Zeros if the package does not say."""
    return _bounds(own, index, axis) if isinstance(own := read_manifest(path).get(KEY), dict) else (0, 0)


def _bounds(own: dict[str, Any], index: int, axis: int) -> tuple[int, int]:
    stated = own.get("input-bounds")
    return _number_at(stated, index, axis, 0), _number_at(stated, index, axis, 1)


def _number_at(nested: object, *indices: int) -> int:
    """0 if the lists hold none there."""
    for index in indices:
        nested = nested[index] if isinstance(nested, list) and index < len(nested) else None
    return max(nested, 0) if isinstance(nested, int) else 0


def read_manifest(path: Path) -> dict[str, Any]:
    if (content := _entries(path)(MANIFEST, _LARGEST_MANIFEST)) is None:
        raise _damaged(path, f"it has no {MANIFEST}")
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError):
        manifest = None
    if not isinstance(manifest, dict):
        raise _damaged(path, f"its {MANIFEST} is not a JSON object")
    return manifest


def _model_name(path: Path, manifest: dict[str, Any]) -> str:
    if (version := str(manifest.get("major-version", MAJOR_VERSION))) != MAJOR_VERSION:
        raise Unsupported(f"{path} has the major version {version}, and nnc reads {MAJOR_VERSION}", "upgrade nnc")
    models, types = manifest.get("models"), manifest.get("model-types", [])
    if not (
        isinstance(models, list) and models and all(isinstance(x, str) for x in models) and isinstance(types, list)
    ):
        raise _damaged(path, f"its {MANIFEST} does not list `models` and `model-types`")
    if len(models) > 1:
        raise Unsupported(f"{path} connects {len(models)} models", "unzip it, and give nnc one model file at a time")
    if types and types[0] not in _MODEL_TYPES:
        raise Unsupported(f"the model in {path} has the type {types[0]!r}", f"nnc reads {' and '.join(_MODEL_TYPES)}")
    if _escapes(models[0]):
        raise _damaged(path, f"its model {models[0]!r} lies outside it")
    return str(PurePosixPath(models[0]))


def _entries(path: Path) -> _Entries:
    def check_size(name: str, size: int, largest: int) -> None:
        if size > largest:
            raise _damaged(path, f"{name!r} has {size} bytes")

    def from_folder(name: str, largest: int) -> bytes | None:
        if not (file := path / name).is_file():
            return None
        if not file.resolve().is_relative_to(path.resolve()):
            raise InvalidModel(f"{file} is a link that leads out of the package", "copy the file into the package")
        require_content(file, "a part of the package")
        check_size(name, file.stat().st_size, largest)
        return file.read_bytes()

    def from_zip(name: str, largest: int) -> bytes | None:
        try:
            with ZipFile(path) as archive:
                if outside := next(filter(_escapes, archive.namelist()), None):
                    raise _damaged(path, f"its entry {outside!r} lies outside it")
                if len(roots := _roots(archive)) > 1:
                    raise Unsupported(f"{path} holds {len(roots)} packages", "unzip it, and name one of the folders")
                if not roots or (name := roots[0] + name) not in archive.namelist():
                    return None
                check_size(name, size := archive.getinfo(name).file_size, largest)
                unpacked_size(archive, path)
                with archive.open(name) as entry:
                    return entry.read(size + 1)  # Reaching the end checks the CRC.
        except BAD_ARCHIVE as problem:
            raise _damaged(path, f"its zip archive cannot be read ({problem})") from None

    return from_folder if path.is_dir() else from_zip


def _roots(archive: ZipFile) -> list[str]:
    """Where packages start. Zipping a package's folder from outside puts that folder's name first."""
    names = archive.namelist()
    return [""] if MANIFEST in names else [n.removesuffix(MANIFEST) for n in names if n.endswith(f"/{MANIFEST}")]


def _escapes(name: str) -> bool:
    parts = PurePosixPath(name.replace("\\", "/"))
    return parts.is_absolute() or ".." in parts.parts or "\0" in name


def _damaged(path: Path, problem: str) -> InvalidModel:
    return InvalidModel(f"{path} is not a valid NN Package: {problem}", "download or package it again")
