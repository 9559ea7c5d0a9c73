"""Tensors in files: reading a model's inputs, and saving its outputs."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO
from zipfile import ZipFile

import numpy as np

from nnc.errors import Error, unknown_name
from nnc.files import BAD_ARCHIVE, replacing, require_content, unpacked_size
from nnc.ir import Array, Port, Shape, at_sizes, bind_inputs, fixed, least, most, ports_by_name, sizes_in
from nnc.ir.dims import example
from nnc.ir.types import MAX_ELEMENTS
from nnc.ops.pixels import pixel_format
from nnc.tensor_files.pictures import Preprocessing, is_picture, read_picture, type_of

_log = logging.getLogger(__name__)

_NPY, _NPZ = b"\x93NUMPY", b"PK\x03\x04"
_FREELY_UNPACKED_BYTES = 2**30  # Inputs may well be all zeros.
_TEXT_SUFFIXES = (".csv", ".json", ".tsv", ".txt")


def read_inputs(files: Sequence[str], ports: Sequence[Port], preprocessing: Preprocessing) -> list[Array]:
    """NAME=FILE feeds that input, an .npz file those that it names, and any other file the next one still free."""
    by_name = ports_by_name(ports)
    given: list[tuple[str | None, Path | Array]] = []
    for argument in files:
        name, path = named_file(argument, by_name)
        if not path.is_file() or path.stat().st_size:  # An empty tensor's file is empty.
            require_content(path, "an input", Error)
        given += read_archive(path, name, by_name) if _starts_with(path, _NPZ) else [(name, path)]

    named = [by_name[name].name for name, _ in given if name is not None]
    if twice := [name for name in named if named.count(name) > 1]:
        raise Error(f"the input {twice[0]!r} is given twice")
    if len(given) != len(ports):
        takes = ", ".join(f"{port.name!r} {type_of(port)}" for port in ports) or "nothing"
        raise Error(
            f"expected {len(ports)} input{'s' * (len(ports) != 1)}, got {len(given)}", f"with --input, give {takes}"
        )

    free = (port for port in ports if port.name not in named)
    arrays, pictures = {}, False
    for name, source in given:
        port = next(free) if name is None else by_name[name]
        if isinstance(source, Path) and not _starts_with(source, _NPY) and is_picture(source):
            arrays[port.name], pictures = read_picture(source, port, preprocessing), True
        else:
            array = _read_array(source, port) if isinstance(source, Path) else source
            arrays[port.name] = array[None] if may_have_shape(port.shape, (1, *array.shape)) else array
    changes_values = preprocessing.rescales or preprocessing.channel_order != "rgb"
    if not pictures and changes_values and not any(map(pixel_format, ports)):
        _log.warning("--mean, --scale and --channel-order apply only to pictures, and no input is one")
    return bind_inputs(ports, arrays)


def may_have_shape(declared: Shape, shape: Sequence[int]) -> bool:
    """Whether each extent lies within its bounds."""
    return len(declared) == len(shape) and all(least(a) <= n <= most(a) for a, n in zip(declared, shape, strict=True))


def read_npy(path: Path) -> Array:
    require_content(path, "an array", Error)
    try:
        with path.open("rb") as file:
            return _npy_array(file, path.stat().st_size)
    except ValueError as error:
        raise Error(f"{path} is not a valid .npy file of numbers: {error}") from None


def _npy_array(file: IO[bytes], size: int) -> Array:
    """numpy allocates whatever the header asks for, and parses it as Python."""
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except (RecursionError, SyntaxError, TokenError, TypeError):
        raise ValueError("its header is damaged") from None
    if dtype.kind not in "bfiuc":
        raise ValueError(f"it holds {dtype}")
    if not all(0 <= extent <= MAX_ELEMENTS for extent in shape) or prod(shape) * dtype.itemsize > size - file.tell():
        raise ValueError(f"it is cut short, or its shape {list(shape)} is wrong")
    file.seek(0)
    return npy.read_array(file)


def check_output_file(path: Path, count: int) -> None:
    if path.suffix not in (".npy", ".npz"):
        raise Error(f"cannot tell in which format to save {path}", "end its name in .npz, or in .npy for one output")
    if path.suffix == ".npy" and count != 1:
        raise Error(f"{path} can hold one array, and the model has {count} outputs", "end its name in .npz")


def save_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    with replacing(path) as file:
        if path.suffix == ".npy":
            np.save(file, next(iter(outputs.values())))
            return
        with ZipFile(file, "w") as archive:  # np.savez would take an output called "file" for its own argument.
            for name, array in outputs.items():
                with archive.open(f"{_member_name(name)}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array)


def _member_name(name: str) -> str:
    """A null would end the name, and the others could lead an unzip program out of its folder."""
    return name.replace("\0", "%00").replace("../", "..%2F")


def named_file(
    argument: str, names: Collection[str] | None = None, folder: Path = Path(), needs_name: bool = False
) -> tuple[str | None, Path]:
    """[NAME=]FILE. Both may hold "=", so the model's `names`, if known, and the files that exist in `folder` decide."""
    splits = [(argument[:k], argument[k + 1 :]) for k, letter in enumerate(argument) if letter == "=" and k]
    named: list[tuple[str | None, str]] = [(name, file) for name, file in splits if names is None or name in names]
    readings = named if needs_name and named else [*named, (None, argument)]
    paths = {name: folder / os.path.expanduser(file) for name, file in readings}  # noqa: PTH111 - It never raises.
    found = [(name, file) for name, file in readings if os.path.lexists(paths[name])]
    found = [(name, file) for name, file in found if file.startswith(("/", "./", "../", "~/"))] or found
    if len(found) > 1:
        meanings = " or ".join(f"the file {file!r}" + f" for {name!r}" * bool(name) for name, file in found)
        raise Error(f"{argument!r} may mean {meanings}", "start the file's path with ./")
    if splits and names is not None and not named and not found:
        raise unknown_name("input", splits[0][0], names)
    name, _ = (found or readings)[0]
    return name, paths[name]


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def read_archive(path: Path, name: str | None, ports: Mapping[str, Port]) -> list[tuple[str | None, Array]]:
    require_content(path, "an archive of arrays", Error)
    try:
        with ZipFile(path) as archive:
            unpacked_size(archive, path, Error, freely=_FREELY_UNPACKED_BYTES)
            entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            arrays = []
            for given_name, key in _chosen(list(entries), path, name, ports):
                with archive.open(entries[key]) as member:
                    arrays.append((given_name, _npy_array(member, entries[key].file_size)))
            return arrays
    except BAD_ARCHIVE as error:
        raise Error(f"{path} is not a valid .npz file of numbers: {error}") from None


def _chosen(keys: list[str], path: Path, name: str | None, ports: Mapping[str, Port]) -> list[tuple[str | None, str]]:
    """The arrays to read, each after its input's name. The others may hold anything, such as captions."""
    if known := [(key, key) for key in keys if key in ports and (name is None or ports[name] is ports[key])]:
        return list(known)
    if len(keys) == 1 or (name is None and keys == [f"arr_{k}" for k in range(len(keys))]):
        return [(name, key) for key in keys]
    wanted = ", ".join(map(repr, dict.fromkeys(port.name for port in ports.values()) if name is None else [name]))
    raise Error(f"{path} holds {', '.join(map(repr, keys)) or 'nothing'}", f"name its arrays {wanted}")


def _read_array(path: Path, port: Port) -> Array:
    if _starts_with(path, _NPY) or path.suffix.lower() == ".npy":
        return read_npy(path)
    if path.suffix.lower() == ".npz":
        raise Error(f"{path} is not a valid .npz file of numbers: it is no zip archive")
    if path.suffix.lower() in _TEXT_SUFFIXES:
        raise Error(f"{path} is text, which nnc does not read as a tensor", "save the array with numpy.save")
    size, needed = path.stat().st_size, prod(port.shape) * port.dtype.itemsize
    if len(sizes := sizes_in(port.shape)) > 1:
        raise Error(f"the raw bytes of {path} do not tell the shape of {type_of(port)}", "save it with numpy.save")
    choice = example(needed, lambda total: total == size)
    if choice is None:
        raise Error(
            f"{path} has {size} bytes, but input {port.name!r} is {type_of(port)}, which is {needed} bytes"
            + "".join(f" for {each.name}={each.bounds_text}" for each in sizes),
            "a file that is not .npy, .npz or a picture is read as the tensor's raw bytes",
        )
    return np.fromfile(path, port.dtype).reshape(tuple(map(fixed, at_sizes(port.shape, choice))))
