"""From a command's parameters to its flags, and from flags, variables and the config file to their values.

A parameter is a positional argument, one `Annotated[type, Option(...)]`, a group of options (a TypedDict), or a
dataclass whose fields are parameters again.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_args, is_typeddict

import typer

from nnc.errors import Error, unknown_name
from nnc.option_types import InputFiles, Option, Repeated, Switch, options_of, select

VERBOSE = Option(Switch(), "Log each step and its time.", False, flags="--verbose -v")
CONFIG_HELP = "A TOML file of options. A flag comes first, then NNC_<OPTION>, then this file."
_CONFIG_VERSION = 1

Command = Callable[..., None]


def parameters_of(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    for name, parameter in signature(function).parameters.items():
        kind: Any = parameter.annotation
        yield from parameters_of(kind) if is_dataclass(parameter.annotation) else [(name, kind)]


def call_with(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    def argument(name: str, kind: Any) -> Any:
        if is_typeddict(kind):
            return select(kind, values)
        return call_with(kind, values) if isinstance(kind, type) and is_dataclass(kind) else values[name]

    return function(*(argument(name, each.annotation) for name, each in signature(function).parameters.items()))


def command_options(command: Command) -> dict[str, Option]:
    found: dict[str, Option] = {}
    for name, kind in parameters_of(command):
        if is_typeddict(kind):
            found |= options_of(kind)
        elif isinstance(option := (None, *get_args(kind))[-1], Option):
            found[name] = option
    return found | {"verbose": VERBOSE}


def flags_of(name: str, option: Option) -> list[str]:
    return option.flags.split() or ["--" + name.replace("_", "-")]


def keys_of(name: str, option: Option) -> list[str]:
    """In the config file."""
    return [flag.removeprefix("--") for flag in flags_of(name, option) if flag.startswith("--")]


def variables_of(name: str, option: Option) -> list[str]:
    return ["NNC_" + key.replace("-", "_").upper() for key in keys_of(name, option)]


def typer_parameters(command: Command) -> list[Parameter]:
    """Typer only splits the command line. An option arrives as text, or as None if its flag is absent."""
    options = command_options(command)
    positional = {name: kind for name, kind in parameters_of(command) if not is_typeddict(kind) and name not in options}
    required = {"context": typer.Context} | positional
    optional: dict[str, Any] = {}
    for name, option in options.items():
        syntax, (flag, *aliases) = option.syntax, flags_of(name, option)
        kind = bool if isinstance(syntax, Switch) else list[str] if isinstance(syntax, Repeated) else str
        flag += f"/{syntax.opposite}" if isinstance(syntax, Switch) and syntax.opposite else ""
        text = option.help + f"  [default: {option.default_text}]" * bool(option.default_text)
        optional[name] = Annotated[kind | None, typer.Option(flag, *aliases, metavar=syntax.metavar or None, help=text)]
        if isinstance(syntax, InputFiles):  # A flag takes one value, so the B of `--input A B` is an argument.
            optional["further_files"] = Annotated[list[str] | None, typer.Argument(hidden=True, metavar="FILE")]
    optional["config"] = Annotated[Path | None, typer.Option("--config", metavar="FILE", help=CONFIG_HELP)]
    return [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=None if name in optional else Parameter.empty)
        for name, kind in (required | optional).items()
    ]


def read_options(context: typer.Context, typed: Mapping[str, Any], commands: Mapping[str, Command]) -> dict[str, Any]:
    """The value of each of the command's options. `typed` is what typer found."""
    command = str(context.info_name)
    path = typed["config"] or context.meta["config"] or os.environ.get("NNC_CONFIG")
    settings = _read_config(Path(path), command, commands) if path else {}
    values: dict[str, Any] = {}
    context.meta["flags"] = {}
    for name, option in command_options(commands[command]).items():
        given, folder = typed[name], Path()
        if given not in (None, []):
            source = context.meta["flags"][name] = flags_of(name, option)[0]
        elif source := next(filter(os.environ.get, variables_of(name, option)), ""):
            given = _words(os.environ[source]) if isinstance(option.syntax, Repeated) else os.environ[source]
        elif key := next((key for key in keys_of(name, option) if key in settings), ""):
            source, given, folder = f"{path}: {key!r}", settings[key], Path(str(path)).parent
        try:
            values[name] = option.syntax.read(given, folder) if source else option.default
        except ValueError as error:
            raise typer.BadParameter(str(error), context, param_hint=source) from None
        except Error as error:
            raise Error(f"{source}: {error.message}", error.hint) from None
        if isinstance(option.syntax, InputFiles) and (further := typed["further_files"]):
            if len(values[name]) > 1:
                context.fail("the order of the inputs is unclear: give one --input for all the files, or one for each")
            values[name] = [*values[name], *further]
    return values


def _words(text: str) -> list[str]:
    """Spaces separate a variable's values, except around the + of a sum."""
    return re.split(r"(?<![+\s])\s+(?![+\s])", text.strip()) if text.strip() else []


def _read_config(path: Path, command: str, commands: Mapping[str, Command]) -> dict[str, Any]:
    """Its keys are at the top, or in a table named after a command. All are checked: one file serves every command."""
    import tomllib

    from nnc.files import read_text

    text = read_text(path, "a config file")
    known = {
        name: [key for item in command_options(each).items() for key in keys_of(*item)]
        for name, each in commands.items()
    }
    anywhere = dict.fromkeys(key for keys in known.values() for key in keys)
    try:
        top = _with_dashes(tomllib.loads(text))
        if (version := top.pop("version", _CONFIG_VERSION)) not in (_CONFIG_VERSION, str(_CONFIG_VERSION)):
            raise Error(f"its format has version {version!r}, and this nnc reads version {_CONFIG_VERSION}")
        tables = {name: _with_dashes(top.pop(name)) for name in known if isinstance(top.get(name), dict)}
        for key in top.keys() - anywhere:
            raise unknown_name("key", key, [*anywhere, *known] if isinstance(top[key], dict) else anywhere)
        for name, table in tables.items():
            for key in table.keys() - known[name]:
                raise unknown_name(f"[{name}] key", key, known[name])
    except (ValueError, RecursionError) as error:
        raise Error(
            f"{path}: not valid TOML: {error}", 'write a line such as target = "host" for each option'
        ) from None
    except Error as error:
        raise Error(f"{path}: {error.message}", error.hint) from None
    return top | tables.get(command, {})


def _with_dashes(table: Mapping[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in table.items():
        if (flag := key.lower().replace("_", "-")) in settings:
            raise Error(f"{flag!r} is set twice")
        settings[flag] = value
    return settings
