import typer

from nnc.cli.input_options import InputOptions
from nnc.cli.options import CodeOptions, Json, LoadOptions, Runs, Threads
from nnc.cli.subject import ModelOrArtifact, open_subject, session_of
from nnc.cli.text import counted, say, say_json, say_table, seconds_text


def bench(
    context: typer.Context,
    model: ModelOrArtifact,
    given: InputOptions,
    loading: LoadOptions,
    code: CodeOptions,
    threads: Threads = 1,
    runs: Runs = None,
    json: Json = False,
) -> None:
    """Time a model or a compiled folder."""
    import numpy as np

    from nnc.profiling import time_runs
    from nnc.progress import step
    from nnc.samples import safe_inputs

    subject = open_subject(context, model, loading, code)
    arrays = given.read(subject.inputs) if given.files else safe_inputs(subject.inputs, seed=0)
    with session_of(subject, code, threads) as session, step("Timing"):
        seconds = time_runs(lambda: session.run(arrays), runs)

    figures = dict(zip(("min", "median", "p90", "max"), np.percentile(seconds, [0, 50, 90, 100]).tolist(), strict=True))
    if json:
        say_json({"threads": threads, "runs": len(seconds), **{f"{k}_ms": s * 1e3 for k, s in figures.items()}})
    else:
        say(f"{counted(len(seconds), 'run')} on {counted(threads, 'thread')}, called from Python")
        say_table("<>", [(name, seconds_text(figure)) for name, figure in figures.items()])
