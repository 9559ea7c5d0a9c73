"""Options that several commands share, in groups, and the parsing of their values."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

import nnc

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from nnc.passes.preprocess import Preprocess
    from nnc.tensor_files.pictures import Preprocessing

T = TypeVar("T")


def refuse_flags(context: typer.Context, names: Iterable[str], reason: str) -> None:
    """The environment and the config file also serve other commands, so only a flag is a mistake."""
    for name in names:
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            context.fail(f"--{name.replace('_', '-')} {reason}")


def option(flag: str, *aliases: str, **settings: Any) -> Any:
    """An option that NNC_<OPTION> and the config file can also set."""
    names = [name.partition("/")[0].removeprefix("--") for name in (flag, *aliases) if name.startswith("--")]
    variables = ["NNC_" + name.replace("-", "_").upper() for name in names]
    return typer.Option(flag, *aliases, envvar=variables, show_envvar=False, **settings)


Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
Json = Annotated[bool, option("--json", help="Print JSON.")]
Runs = Annotated[int | None, option("--runs", metavar="N", min=1, help="Timed runs.  [default: 2 seconds' worth]")]
Optimize = Annotated[str, option("--optimize", metavar="GOAL", help="none, speed, size or memory.")]
Toolchain = Annotated[
    str | None, option("--toolchain", metavar="TOOLCHAIN", help="zig, gnu, a CMake toolchain file or a C++ compiler.")
]
Sysroot = Annotated[
    Path | None, option("--sysroot", metavar="DIR", help="The device's headers and libraries, to build against.")
]


@dataclass(frozen=True)
class PictureOptions:
    context: typer.Context
    mean: Annotated[
        str | None, option("--mean", metavar="M,M,M", help="A pixel of 0 to 255 becomes (pixel - mean) * scale.")
    ] = None
    scale: Annotated[
        str | None,
        option("--scale", metavar="S,S,S", help="Like --mean, one number or one a channel; 1/255 is a number."),
    ] = None
    channel_order: Annotated[
        Literal["rgb", "bgr"], option("--channel-order", case_sensitive=False, help="The model's order of colours.")
    ] = "rgb"
    layout: Annotated[
        Literal["auto", "nhwc", "nchw"], option("--layout", case_sensitive=False, help="The model's order of axes.")
    ] = "auto"

    @property
    def preprocessing(self) -> "Preprocessing":
        from nnc.tensor_files.pictures import Preprocessing

        mean, scale = _numbers("--mean", self.mean), _numbers("--scale", self.scale)
        return Preprocessing(mean, scale, self.channel_order, self.layout)

    def refuse_picture_flags(self, reason: str) -> None:
        refuse_flags(self.context, ("mean", "scale", "channel_order", "layout"), reason)


@dataclass(frozen=True)
class LoadOptions(PictureOptions):
    weights: Annotated[Path | None, option("--weights", metavar="FILE", help="The model's second file.")] = None
    format: Annotated[
        str | None, option("--format", metavar="FORMAT", help="The model's format, if its content does not tell.")
    ] = None
    signature: Annotated[
        str | None, option("--signature", metavar="NAME", help="The signature of a SavedModel or a TFLite model.")
    ] = None
    input_shape: Annotated[
        list[str] | None, option("--input-shape", metavar="NAME=SHAPE", help="Fix a shape: image=1x3x224x224.")
    ] = None
    constant: Annotated[
        list[str] | None,
        option("--constant", metavar="NAME=VALUE", help="Fix an input: a number, true, false, [1,2] or FILE.npy."),
    ] = None
    inputs: Annotated[str | None, option("--inputs", metavar="A,B", help="Start the graph at these tensors.")] = None
    outputs: Annotated[str | None, option("--outputs", metavar="C,D", help="End the graph at these tensors.")] = None
    plugins: Annotated[
        list[Path] | None, option("--plugins", "--plugin", metavar="FILE", help="A Python file of custom operators.")
    ] = None
    preprocess: Annotated[
        list[str] | None,
        option(
            "--preprocess",
            metavar="[NAME=]FORMAT",
            help="Take uint8 pixels (rgb, bgr, rgba, bgra, argb, abgr or gray), and compile --mean and --scale in.",
        ),
    ] = None

    def _pixels(self) -> "Preprocess | None":
        def pixels(format: str) -> "nnc.Pixels":
            return nnc.Pixels(format.lower(), **vars(self.preprocessing))

        if len(given := self.preprocess or []) == 1 and "=" not in given[0]:
            return pixels(given[0])
        return _assignments("--preprocess", given, pixels, "image=bgra") or None

    def load(self, model: Path) -> "nnc.Graph":
        input_shapes = _assignments("--input-shape", self.input_shape, _shape, "image=1x3x224x224")
        constants = _assignments("--constant", self.constant, _constant, "rate=16000, axes=[0,2] or mask=mask.npy")
        return nnc.load(
            model,
            weights=self.weights,
            format=self.format,
            signature=self.signature,
            plugins=self.plugins,
            preprocess=self._pixels(),
            input_shapes=input_shapes,
            constants=constants,
            inputs=None if self.inputs is None else _split(self.inputs),
            outputs=None if self.outputs is None else _split(self.outputs),
        )


@dataclass(frozen=True)
class CodeOptions:
    target: Annotated[str, option("--target", metavar="TARGET", help="One of `nnc targets`.")] = "host"
    backend: Annotated[str, option("--backend", metavar="BACKEND", help="cpu, opencl, or hetero for both at once.")] = (
        "cpu"
    )
    optimize: Optimize = "speed"
    disable: Annotated[
        list[str] | None,
        option("--disable", metavar="NAME", help="Turn off an optimisation; `nnc targets` lists them."),
    ] = None
    toolchain: Toolchain = None
    sysroot: Sysroot = None
    profile: Annotated[
        Path | None, option("--profile", metavar="FILE", help="From `nnc profile`: for hetero, or times for --report.")
    ] = None
    pin: Annotated[
        list[str] | None, option("--pin", metavar="NAME=BACKEND", help="Keep a layer or an operator on cpu or opencl.")
    ] = None
    gpu_precision: Annotated[
        str, option("--gpu-precision", metavar="TYPE", help="What the GPU stores: float32 or float16.")
    ] = "float32"

    @property
    def keywords(self) -> dict[str, Any]:
        """As `nnc.compile` and its relatives take them."""
        pin = _assignments("--pin", self.pin, str, "conv1=cpu")
        return {**vars(self), "disable": _split(",".join(self.disable or [])), "pin": pin}


@dataclass(frozen=True)
class SessionOptions:
    threads: Annotated[int, option("--threads", metavar="N", min=1, help="Threads to run on.")] = 1
    affinity: Annotated[
        str | None,
        option("--affinity", metavar="A,B-C", help="Processors to run on.  [default: a big.LITTLE chip's big ones]"),
    ] = None
    device: Annotated[
        str | None,
        option("--device", metavar="DEVICE", help="ssh://user@host[:port] or qemu.  [default: here, or else qemu]"),
    ] = None
    opencl_device: Annotated[
        str | None,
        option("--opencl-device", metavar="NAME", help="A number or a part of a name.  [default: the first GPU]"),
    ] = None
    cpu_fallback: Annotated[
        bool | None,
        option("--cpu-fallback/--no-cpu-fallback", help="Run on the CPU if there is no GPU.  [default: under qemu]"),
    ] = None

    @property
    def keywords(self) -> dict[str, Any]:
        """As `Artifact.session` takes them."""
        return {**vars(self), "affinity": None if self.affinity is None else _processors(self.affinity)}


def _processors(text: str) -> list[int]:
    found: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part.strip())
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise typer.BadParameter(f"{text!r} is not of the form 4-7 or 0,2,4", param_hint="--affinity")
        found += span
    return found


def _numbers(flag: str, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        fractions = [number.partition("/") for number in text.split(",")]
        return tuple(float(top) / float(bottom if slash else 1) for top, slash, bottom in fractions)
    except (ValueError, ZeroDivisionError):
        raise typer.BadParameter(f"{text!r} is not a list of numbers such as 0.5 or 1/255", param_hint=flag) from None


def _split(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _assignments(flag: str, given: Sequence[str] | None, parse: Callable[[str], T], example: str) -> dict[str, T]:
    found: dict[str, T] = {}
    for assignment in given or ():
        name, value = _name_and_value(assignment)
        if name in found:
            raise typer.BadParameter(f"{name!r} is given twice", param_hint=flag)
        misuse = typer.BadParameter(f"{assignment!r} is not of the form {example}", param_hint=flag)
        if not name:
            raise misuse
        try:
            found[name] = parse(value)
        except ValueError:
            raise misuse from None
    return found


def _name_and_value(assignment: str) -> tuple[str | None, str]:
    """A name may hold "=". Of values, only a file's path can."""
    if is_npy(assignment):
        from nnc.tensor_files.arrays import named_file

        name, path = named_file(assignment, needs_name=True)
        return name, str(path)
    name, _, value = assignment.rpartition("=")
    return name, value


def is_npy(text: str) -> bool:
    return text.lower().endswith(".npy")


def _shape(text: str) -> tuple[int, ...]:
    extents = text.strip("[]() ")
    return tuple(map(int, re.split("[x,]", extents.lower()))) if extents else ()


def _constant(text: str) -> "ArrayLike":
    import numpy as np

    from nnc.tensor_files.arrays import read_npy

    if is_npy(text):
        return read_npy(Path(text))
    try:
        return np.asarray(json.loads(text.lower() if text.lower() in ("true", "false") else text))
    except json.JSONDecodeError:
        return float(text)  # Spellings that JSON lacks: .5, inf.
