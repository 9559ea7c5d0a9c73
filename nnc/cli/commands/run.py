from pathlib import Path
from typing import Annotated

import typer

import nnc
from nnc.cli.input_options import InputOptions
from nnc.cli.options import CodeOptions, LoadOptions, SessionOptions, option, refuse_flags
from nnc.cli.quantizing import QuantizeOptions
from nnc.cli.subject import ModelOrArtifact, is_artifact, open_subject, session_of
from nnc.cli.text import say


def run(
    context: typer.Context,
    model: ModelOrArtifact,
    given: InputOptions,
    loading: LoadOptions,
    quantizing: QuantizeOptions,
    code: CodeOptions,
    running: SessionOptions,
    labels: Annotated[Path | None, option("--labels", metavar="FILE", help="Class names, one to a line.")] = None,
    top_k: Annotated[
        int | None, option("--top-k", metavar="K", min=1, help="Show the K highest scores.  [default: 5 with --labels]")
    ] = None,
    save: Annotated[Path | None, option("--save", metavar="FILE", help="Write the outputs as .npz or .npy.")] = None,
    interpreter: Annotated[bool, option("--interpreter", help="Use the numpy interpreter; compile nothing.")] = False,
) -> None:
    """Run a model or a compiled folder on input files."""
    from nnc.cli.results import read_labels, say_outputs
    from nnc.tensor_files.arrays import check_output_file, save_outputs

    if interpreter and is_artifact(model):
        context.fail(f"--interpreter needs the model file, and {model} is already compiled")
    if interpreter:
        refuse_flags(context, ["device"], "does not apply: --interpreter runs on this machine")
    subject = open_subject(context, model, loading, quantizing, code)
    arrays = given.read(subject.inputs)
    names = read_labels(labels, subject.outputs) if labels else None
    if save:
        check_output_file(save, len(subject.outputs))

    if interpreter and isinstance(subject, nnc.Graph):
        results = nnc.Interpreter(subject).run(arrays)
    else:
        with session_of(subject, code, running) as session:
            results = session.run(arrays)

    say_outputs(subject.outputs, results, names, top_k)
    if save:
        save_outputs(save, dict(zip([port.name for port in subject.outputs], results, strict=True)))
        say(f"Wrote {save}")
