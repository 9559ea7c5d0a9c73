"""The commands put together, and what they share: configuration, logging and the way that errors end."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from inspect import Signature
from pathlib import Path
from threading import current_thread, main_thread
from typing import Annotated, Any, NoReturn

import typer

from nnc.cli.arguments import CONFIG_HELP, VERBOSE, Command, call_with, read_options, typer_parameters
from nnc.cli.commands import bench, compile, inspect, package, profile, run, targets, verify
from nnc.cli.text import reserving_stdout, say
from nnc.errors import Error
from nnc.version import __version__

COMMANDS: dict[str, Command] = {
    "compile": compile.compile,
    "run": run.run,
    "verify": verify.verify,
    "inspect": inspect.inspect,
    "bench": bench.bench,
    "profile": profile.profile,
    "package": package.package,
    "runtime": package.runtime,
    "targets": targets.targets,
}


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
    for name, command in COMMANDS.items():
        app.command(name, help=command.__doc__)(_for_typer(command))
    return app


def _root(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option("--config", metavar="FILE", help=CONFIG_HELP)] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help=VERBOSE.help)] = False,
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


def _for_typer(command: Command) -> Command:
    def call(**typed: Any) -> None:
        from nnc.cli.console import showing_progress

        given = typed | read_options(typed["context"], typed, COMMANDS)
        verbose = given["verbose"] or given["context"].meta["verbose"]
        with reserving_stdout() if given.get("json") else nullcontext(), showing_progress(verbose):
            call_with(command, given)

    parameters = typer_parameters(command)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    call.__dict__["__signature__"] = Signature(parameters)
    return call
