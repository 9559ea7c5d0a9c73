"""The TOML file of `--config`. Its keys are the flags' names, at the top or in a table named after a command."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from nnc.cli.options import is_npy
from nnc.errors import Error, unknown_name

_FORMAT_VERSION = 1
# The options whose values are nnc's own words, in which letter case means nothing.
_KEYWORDS = ("BACKEND", "FORMAT", "GOAL", "KIND", "MODE", "TARGET", "TYPE")
# Such words in options that also take a path or an address.
_WORDS = {"DEVICE": ("qemu",), "TOOLCHAIN": ("gnu", "zig")}


def apply_config(context: typer.Context, given: Path | None) -> None:
    """Make the file's settings the command's defaults."""
    if not (path := given or context.meta["config"] or os.environ.get("NNC_CONFIG")):
        return
    from nnc.files import read_text

    group = context.find_root().command
    assert isinstance(group, TyperGroup)
    options = {
        name: {
            flag.removeprefix("--"): option
            for option in command.params
            if isinstance(option, TyperOption) and option.envvar
            for flag in option.opts
            if flag.startswith("--")
        }
        for name, command in group.commands.items()
    }
    text = read_text(Path(path), "a config file")
    try:
        settings = _settings(_parse(text), options, str(context.info_name))
        context.default_map = {
            str(option.name): _flag_value(key, option, settings[key], Path(path).parent)
            for key, option in options[str(context.info_name)].items()
            if key in settings
        }
    except Error as error:
        raise Error(f"{path}: {error.message}", error.hint) from None


def _parse(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"not valid TOML: {error}", 'write a line such as target = "host" for each option') from None


def _settings(
    file: Mapping[str, Any], options: Mapping[str, Mapping[str, TyperOption]], command: str
) -> dict[str, Any]:
    """Every key is checked, also those of the other commands: one file serves them all."""
    top = _normalised(file)
    if (version := top.pop("version", _FORMAT_VERSION)) not in (_FORMAT_VERSION, str(_FORMAT_VERSION)):
        raise Error(f"its format has version {version!r}, and this nnc reads version {_FORMAT_VERSION}")
    tables = {name: _normalised(top.pop(name)) for name in options if isinstance(top.get(name), dict)}
    everywhere = dict.fromkeys(key for known in options.values() for key in known)
    for key in top.keys() - everywhere:
        raise unknown_name("key", key, [*everywhere, *options] if isinstance(top[key], dict) else everywhere)
    for name, table in tables.items():
        for key in table.keys() - options[name]:
            raise unknown_name(f"[{name}] key", key, options[name])
    return top | tables.get(command, {})


def _normalised(table: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if (flag := key.lower().replace("_", "-")) in settings:
            raise Error(f"{flag!r} is set twice")
        settings[flag] = value
    return settings


def _flag_value(key: str, option: TyperOption, value: Any, folder: Path) -> str | list[str]:
    """The setting as it would be typed after its flag. Paths start at the file's own folder."""
    if isinstance(value, dict) and option.metavar in (
        "NAME=SHAPE",
        "NAME=VALUE",
        "NAME=BACKEND",
        "[NAME=]FILE",
        "[NAME=]FORMAT",
    ):
        return [_entry(name, each, option, folder) for name, each in value.items()]
    texts = [_text(each, option, folder) for each in (value if isinstance(value, list) else [value])]
    if isinstance(value, dict) or not (option.multiple or len(texts) == 1 or "," in str(option.metavar)):
        raise Error(f"{key!r} takes one value, not {value!r}")
    return texts if option.multiple else ",".join(texts)


def _text(value: Any, option: TyperOption, folder: Path) -> str:
    if not isinstance(value, str):
        return json.dumps(value, default=str)
    if "\0" in value:
        raise Error(f"{value!r} holds a null character")
    if (
        option.metavar in _KEYWORDS
        or "--disable" in option.opts
        or value.lower() in _WORDS.get(str(option.metavar), ())
    ):
        return value.lower()
    if option.metavar == "NAME=BACKEND":
        name, equals, backend = value.rpartition("=")
        return f"{name}{equals}{backend.lower()}"
    if option.metavar in ("FILE", "DIR", "PATH") or (
        option.metavar == "TOOLCHAIN" and ("/" in value or value.endswith(".cmake"))
    ):
        return str(_from(folder, value))
    if _is_tensor_file(value, option):
        from nnc.tensor_files.arrays import named_file

        named, path = named_file(value, folder=folder, needs_name=option.metavar == "NAME=VALUE")
        return _file_assignment(named, path)
    return value


def _entry(name: str, value: Any, option: TyperOption, folder: Path) -> str:
    if isinstance(value, str) and "\0" not in value and _is_tensor_file(value, option):
        return _file_assignment(name, _from(folder, value))
    return f"{name}={_text(value, option, folder)}"


def _is_tensor_file(value: str, option: TyperOption) -> bool:
    return option.metavar == "[NAME=]FILE" or (option.metavar == "NAME=VALUE" and is_npy(value))


def _file_assignment(name: str | None, path: Path) -> str:
    """An absolute path leaves no doubt about where the name ends."""
    return f"{name}={path.absolute()}" if name else str(path.absolute())


def _from(folder: Path, path: str) -> Path:
    return folder / os.path.expanduser(path)  # noqa: PTH111 - Path's own raises for a name such as "~old.npy".
