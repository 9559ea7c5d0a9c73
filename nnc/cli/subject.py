"""What `run` and `bench` work on: a model, which is compiled for the occasion, or a folder that already is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

import nnc
from nnc.cli.options import CodeOptions, LoadOptions, PictureOptions, SessionOptions, refuse_flags
from nnc.cli.quantizing import QuantizeOptions

if TYPE_CHECKING:
    from nnc.run import Session

ModelOrArtifact = Annotated[
    Path, typer.Argument(metavar="MODEL_OR_DIR", help="A model file, or a folder that `nnc compile` wrote.")
]


def is_artifact(path: Path) -> bool:
    """A package is a model, whatever else it holds: its code never runs."""
    from nnc.importers import nnpackage

    return (path / "manifest.json").is_file() and not nnpackage.recognises(path)


def open_subject(
    context: typer.Context, path: Path, loading: LoadOptions, quantizing: QuantizeOptions, code: CodeOptions
) -> "nnc.Graph | nnc.Artifact":
    if not is_artifact(path):
        return quantizing.applied(loading.load(path))
    shared = {field.name for field in fields(PictureOptions)}
    names = (field.name for group in (loading, quantizing, code) for field in fields(group) if field.name not in shared)
    refuse_flags(context, names, f"applies to a model, and {path} is already compiled")
    artifact = nnc.Artifact.open(path)
    if artifact.inputs and all(port.pixel_format for port in artifact.inputs):
        loading.refuse_picture_flags(f"does not apply: {path} has its preprocessing compiled in")
    return artifact


@contextmanager
def session_of(subject: "nnc.Graph | nnc.Artifact", code: CodeOptions, running: SessionOptions) -> Iterator["Session"]:
    from nnc.api import Pipeline

    keywords = running.keywords
    with TemporaryDirectory(prefix="nnc-") as folder:
        if isinstance(subject, nnc.Graph):
            Pipeline.of(**code.keywords).require_runnable(running.device)
            subject = nnc.compile(subject, folder, self_test=False, **code.keywords)
        with subject.session(**keywords) as session:
            yield session
