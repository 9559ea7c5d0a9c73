"""The commands put together, and what they share: configuration, logging and the way that errors end."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from threading import current_thread, main_thread
from typing import Annotated, Any, NoReturn

import typer

from nnc.cli.commands import bench, compile, inspect, package, profile, run, runtime, targets, verify
from nnc.cli.config import apply_config
from nnc.cli.json_output import reserving_stdout
from nnc.cli.options import option
from nnc.errors import Error
from nnc.version import __version__

_COMMANDS: list[Callable[..., None]] = [
    compile.compile,
    run.run,
    verify.verify,
    inspect.inspect,
    bench.bench,
    profile.profile,
    package.package,
    runtime.runtime,
    targets.targets,
]

_CONFIG_HELP = "A TOML file of options. A flag comes first, then NNC_<OPTION>, then this file."
_VERBOSE_HELP = "Log each step and its time."


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        with _cleaning_up_when_ended():
            status = _application()(arguments, prog_name="nnc", standalone_mode=False)
    except Error as error:
        _fail(1, error.message, error.hint)
    except typer.TyperException as misuse:
        context = getattr(misuse, "ctx", None)
        _fail(2, misuse.format_message(), f"see `{context.command_path if context else 'nnc'} --help`")
    except OSError as error:
        _fail(1, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _fail(1, "out of memory", "try smaller input shapes")
    sys.exit(status or 0)


@contextmanager
def _cleaning_up_when_ended() -> Iterator[None]:
    """`kill`, `timeout` and a closed terminal then stop the compilers and remove temporary files, as Ctrl-C does."""
    usual = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) is signal.SIG_DFL]
    with ExitStack() as restore:
        for number in usual if current_thread() is main_thread() else ():
            restore.callback(signal.signal, number, signal.signal(number, _end))
        yield


def _end(number: int, _: object) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)  # A second one does not wait.
    sys.exit(128 + number)


def _fail(status: int, message: str, hint: str | None = None) -> NoReturn:
    from nnc.cli.text import say

    say(f"error: {message}", *([f"hint: {hint}"] if hint else []), stream=sys.stderr)
    sys.exit(status)


def _application() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(invoke_without_command=True)(_root)
    for command in _COMMANDS:
        app.command()(_with_shared_options(command))
    return app


def _root(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option("--config", metavar="FILE", help=_CONFIG_HELP)] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help=_VERBOSE_HELP)] = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Compile a trained neural network, ahead of time, into a standalone C++ library."""
    if version:
        print(f"nnc {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(2)
    context.meta.update(config=config, verbose=verbose)


def _shared(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option("--config", metavar="FILE", help=_CONFIG_HELP, is_eager=True, callback=apply_config)
    ] = None,
    verbose: Annotated[bool, option("--verbose", "-v", help=_VERBOSE_HELP)] = False,
) -> None:
    """Only a signature: what every command takes."""


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as typer should see it: a parameter that is a dataclass stands for that class's fields."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    flat = {name: p for name, p in own.items() if name not in groups}
    for source in (*groups.values(), _shared):
        flat |= signature(source).parameters

    def call(**given: Any) -> None:
        from nnc.cli.console import showing_progress

        given |= {name: group(**{f.name: given[f.name] for f in fields(group)}) for name, group in groups.items()}
        verbose = given["verbose"] or given["context"].meta["verbose"]
        with reserving_stdout() if given.get("json") else nullcontext(), showing_progress(verbose):
            command(**{name: given[name] for name in own})

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    call.__annotations__ = {name: p.annotation for name, p in flat.items()}
    call.__dict__["__signature__"] = Signature([p.replace(kind=Parameter.KEYWORD_ONLY) for p in flat.values()])
    return call
