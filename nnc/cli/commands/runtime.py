from pathlib import Path
from typing import Annotated

import nnc
from nnc.cli.options import Sysroot, Toolchain, option
from nnc.cli.text import say
from nnc.units import bytes_text


def runtime(
    output: Annotated[Path, option("--runtime-dir", "-o", metavar="DIR", help="Where to write.")] = Path(
        "artifacts/runtime"
    ),
    target: Annotated[str, option("--target", metavar="TARGET", help="One of `nnc targets`.")] = "host",
    toolchain: Toolchain = None,
    sysroot: Sysroot = None,
) -> None:
    """Build the on-device runtime: libnnfw.so, libneuralnetworks.so and their headers."""
    from nnc.build.device_runtime import LIBRARIES

    folder = nnc.build_runtime(output, target=target, toolchain=toolchain, sysroot=sysroot)
    say(*(f"Wrote {folder / name}, {bytes_text((folder / name).stat().st_size)}" for name in LIBRARIES))
