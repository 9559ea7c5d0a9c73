"""Writes docs/options.md from the declarations of the options: `python scripts/option_tables.py`."""

from collections.abc import Mapping
from pathlib import Path
from typing import is_typeddict

from nnc import options
from nnc.cli.app import COMMANDS
from nnc.cli.arguments import VERBOSE, command_options, flags_of, keys_of, parameters_of, variables_of
from nnc.option_types import Option, Repeated, Switch, options_of

PAGE = Path(__file__).resolve().parents[1] / "docs" / "options.md"

_INTRODUCTION = """\
# Options

An option comes from its flag, else from its environment variable, else from the TOML file that `--config FILE` or
`NNC_CONFIG` names, else from its default. A flag marked ... can be repeated. In its variable, spaces separate the
values; in the config file they are an array, and `NAME=VALUE` pairs may be a table. In Python they are a list, or
a dict by name.

Options that several commands share come first. `python scripts/option_tables.py` writes this page.
"""
# The groups that commands share, and what takes them in Python.
_SHARED: dict[str, tuple[type, str]] = {
    "Reading the model": (options.LoadOptions, "`nnc.load`"),
    "Pictures": (options.PictureOptions, "`nnc.Pixels` and `nnc.Calibration`"),
    "Quantizing": (options.QuantizeOptions, "`nnc.compile`, `nnc.verify` and `nnc.write_package`"),
    "Generating code": (options.CodeOptions, "`nnc.compile` and `nnc.verify`"),
    "Running": (options.SessionOptions, "`Artifact.session` and `nnc.verify`"),
}
_FUNCTIONS = {"compile": "compile", "verify": "verify", "package": "write_package", "runtime": "build_runtime"}


def _row(name: str, option: Option, is_keyword: bool) -> str:
    syntax, flags = option.syntax, flags_of(name, option)
    flags[0] = f"{flags[0]} {syntax.metavar}".strip() + " ..." * isinstance(syntax, Repeated)
    flags += [syntax.opposite] if isinstance(syntax, Switch) and syntax.opposite else []
    spellings = flags, variables_of(name, option), keys_of(name, option), [name] * is_keyword
    default = option.unset or (option.default_text and f"`{option.default_text}`")
    cells = [*(", ".join(f"`{word}`" for word in words) for words in spellings), default, option.help]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def _section(title: str, text: str, rows: Mapping[str, Option], keywords: Mapping[str, Option]) -> str:
    heading = "\n| Flag | Variable | Config key | Python | Default | Meaning |\n|---|---|---|---|---|---|\n"
    table = "".join(_row(name, option, name in keywords) for name, option in rows.items())
    return f"## {title}\n\n{text}\n" + (table and heading + table)


def _command(name: str) -> str:
    command = COMMANDS[name]
    own, lines = command_options(command), [str(command.__doc__)]
    del own["verbose"]
    shared = [title for title, (group, _) in _SHARED.items() if options_of(group).items() <= own.items()]
    for key in (key for title in shared for key in options_of(_SHARED[title][0])):
        del own[key]
    if name in _FUNCTIONS:
        lines[0] += f" In Python it is `nnc.{_FUNCTIONS[name]}`."
    if shared:
        links = ", ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in shared)
        lines.append(f"It takes the options under {links}" + (", and these:" if own else "."))
    groups = filter(is_typeddict, (kind for _, kind in parameters_of(command)))
    keywords = {key: option for group in groups for key, option in options_of(group).items()}
    return _section(f"`nnc {name}`", "\n".join(lines), own, keywords)


def page() -> str:
    everywhere = _section("Every command", "Beside `--config FILE` and `--help` (`-h`):", {"verbose": VERBOSE}, {})
    shared = (
        _section(title, f"In Python, these are keywords of {takers}.", options_of(group), options_of(group))
        for title, (group, takers) in _SHARED.items()
    )
    return "\n".join([_INTRODUCTION, everywhere, *shared, *map(_command, COMMANDS)])


if __name__ == "__main__":
    PAGE.write_text(page())
