from pathlib import Path
from typing import Annotated

import nnc
from nnc.cli.options import LoadOptions, Model, Optimize, Sysroot, Toolchain, option
from nnc.cli.quantizing import QuantizeOptions
from nnc.cli.text import say, say_ports
from nnc.units import bytes_text


def package(
    model: Model,
    loading: LoadOptions,
    quantizing: QuantizeOptions,
    output: Annotated[
        Path | None,
        option("--package-path", "-o", metavar="PATH", help="Where to write.  [default: the model's name, .nnpackage]"),
    ] = None,
    folder: Annotated[
        bool | None,
        option("--folder/--zip", help="What to write.  [default: a folder if PATH is one or has no suffix]"),
    ] = None,
    artifact: Annotated[
        list[str] | None,
        option("--artifact", metavar="TARGET[:BACKEND]", help="Also carry a library compiled for this. Repeatable."),
    ] = None,
    profile: Annotated[
        list[Path] | None, option("--profile", metavar="FILE", help="Also carry this profile. Repeatable.")
    ] = None,
    kernel_target: Annotated[
        list[str] | None,
        option(
            "--kernel-target",
            metavar="TARGET",
            help="Build custom operators for this. Repeatable.  [default: the artifacts' targets, or host]",
        ),
    ] = None,
    optimize: Optimize = "speed",
    toolchain: Toolchain = None,
    sysroot: Sysroot = None,
) -> None:
    """Write a model as an NN Package, with its graph in Circle."""
    if not loading.preprocess and not quantizing.quantize:
        loading.refuse_picture_flags("needs --quantize, to apply to calibration")
    graph = quantizing.applied(loading.load(model), report=True)
    path = nnc.write_package(
        graph,
        output or f"{model.resolve().stem}.nnpackage",
        folder=folder,
        artifacts=artifact or (),
        profiles=profile or (),
        plugins=loading.plugins or (),
        kernel_targets=kernel_target or (),
        optimize=optimize,
        toolchain=toolchain,
        sysroot=sysroot,
    )
    size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    say(f"Wrote {path}, {bytes_text(size)}")
    say_ports(graph.inputs, graph.outputs)
    if artifact or loading.plugins:
        say("", "It holds compiled code, which the runtime loads only if FORBID_CODE is 0: trust it as a program.")
