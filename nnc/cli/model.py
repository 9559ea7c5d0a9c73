"""What the commands that take a model share: loading and quantizing it, reading its inputs and starting it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

import nnc
from nnc.cli.arguments import refuse_flags
from nnc.cli.text import say, say_table
from nnc.option_types import InputFiles, Option, Switch, Syntax, number, options_of, select
from nnc.options import AccuracyOptions, CodeOptions, LoadOptions, PictureOptions, QuantizeOptions, SessionOptions
from nnc.units import counted

if TYPE_CHECKING:
    from nnc.ir import Array, Port
    from nnc.quantization import Quantized
    from nnc.run import Session

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
ModelOrArtifact = Annotated[
    Path, typer.Argument(metavar="MODEL_OR_DIR", help="A model file, or a folder that `nnc compile` wrote.")
]
Inputs = Annotated[
    Sequence[str],
    Option(InputFiles(Syntax("[NAME=]FILE")), "The inputs: .npy, .npz, raw bytes or pictures.", (), flags="--input -i"),
]
Json = Annotated[bool, Option(Switch(), "Print JSON.", False)]
Runs = Annotated[int | None, Option(number("N", int, least=1), "Timed runs.", unset="2 seconds' worth")]


class ModelOptions(LoadOptions, PictureOptions, QuantizeOptions, total=False):
    pass


def load_model(context: typer.Context, path: Path, options: ModelOptions, show_layers: bool = False) -> "nnc.Graph":
    """The picture options go into the preprocessing and the calibration."""
    if not options["quantize"]:
        refuse_flags(context, options_of(QuantizeOptions), "needs --quantize int8")
    elif options["calibration"] is None:
        context.fail("--quantize needs --calibration, a folder of typical inputs")
    loading, pictures = select(LoadOptions, options), select(PictureOptions, options)
    if isinstance(formats := options["preprocess"], dict):
        loading["preprocess"] = {name: nnc.Pixels(format, **pictures) for name, format in formats.items()}
    elif isinstance(formats, str):
        loading["preprocess"] = nnc.Pixels(formats, **pictures)
    graph = nnc.load(path, **loading)
    if not options["quantize"]:
        return graph
    calibration = nnc.Calibration(str(options["calibration"]), **pictures)
    quantized = nnc.quantize(graph, calibration, **select(AccuracyOptions, options))
    errors = (f"{error:.2%} in {name!r}{quantized.worst_parts[name]}" for name, error in quantized.outputs.items())
    summary = f"Quantized to int8 on {counted(quantized.samples, 'sample')}, with an error of {', '.join(errors)}"
    if show_layers:
        _say_layers(quantized)
        say(summary, "")
    else:
        say(summary, stream=sys.stderr)
    return quantized.graph


def after_quantizing(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are left to apply to the result of `load_model`."""
    return {name: value for name, value in options.items() if name not in options_of(QuantizeOptions)}


def _say_layers(quantized: "Quantized") -> None:
    rows = [(f"{each.own:.2%}", f"{each.accumulated:.2%}", each.operator, each.name) for each in quantized.layers]
    say("Error of each quantized layer, as a share of its float result")
    say_table(">><<", [("own", "accumulated", "operator", "layer"), *rows])
    if quantized.float_layers:
        say("In float: " + ", ".join(quantized.float_layers))


def is_artifact(path: Path) -> bool:
    """A package is a model, whatever else it holds: its code never runs."""
    from nnc.importers import nnpackage

    return (path / "manifest.json").is_file() and not nnpackage.recognises(path)


def open_model(context: typer.Context, path: Path, options: ModelOptions) -> "nnc.Graph | nnc.Artifact":
    if not is_artifact(path):
        return load_model(context, path, options)
    for group in LoadOptions, QuantizeOptions, CodeOptions:
        refuse_flags(context, options_of(group), f"applies to a model, and {path} is already compiled")
    artifact = nnc.Artifact.open(path)
    if artifact.inputs and all(port.pixel_format for port in artifact.inputs):
        refuse_flags(context, options_of(PictureOptions), f"does not apply: {path} has its preprocessing compiled in")
    return artifact


def read_files(files: Sequence[str], ports: Sequence["Port"], options: PictureOptions) -> list["Array"]:
    from nnc.tensor_files.arrays import read_inputs
    from nnc.tensor_files.pictures import Preprocessing

    return read_inputs(files, ports, Preprocessing(**select(PictureOptions, options)))


@contextmanager
def session_of(model: "nnc.Graph | nnc.Artifact", code: CodeOptions, running: SessionOptions) -> Iterator["Session"]:
    from nnc.api import Pipeline

    with TemporaryDirectory(prefix="nnc-") as folder:
        if isinstance(model, nnc.Graph):
            Pipeline.of(**code).require_runnable(running["device"])
            model = nnc.compile(model, folder, self_test=False, **code)
        with model.session(**running) as session:
            yield session
