"""A graph's custom operators, built for the device runtime.

A device has neither a compiler nor the plugins' shape rules. So a library has a function for each different call, as
an artifact does, and the manifest lists what the runtime can recognise that call by.
"""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from nnc.build.cmake import CMakeBuilder
from nnc.build.elf import check_program
from nnc.emit import write_custom_library
from nnc.emit.custom import CustomCode
from nnc.ir import Graph, TensorType, all_nodes
from nnc.ops.custom import Custom
from nnc.package.circle.tensors import custom_code, custom_options
from nnc.progress import step
from nnc.targets import Target, ToolchainChoice

_NAME = "kernels"
LIBRARY = f"lib{_NAME}.so"


class Kernels:
    def __init__(self, graph: Graph) -> None:
        uses: dict[tuple[str, ...], Custom] = {}
        for op in (node.op for node in all_nodes(graph) if isinstance(node.op, Custom)):
            key = custom_code(op.operator), custom_options(op).hex(), _spelled(op.operands), _spelled(op.results)
            # The values of a constant operand can make one of two like calls want more scratch.
            uses[key] = max(uses.get(key, op), op, key=lambda use: use.scratch_bytes)
        self._code = CustomCode()
        self.calls: list[dict[str, object]] = [
            {
                **dict(zip(("code", "options", "inputs", "outputs"), key, strict=True)),
                "function": f"{_NAME}_{self._code.add_call(op, op.kind).function}",
                "scratch": op.scratch_bytes,
            }
            for key, op in uses.items()
        ]

    def build(self, target: Target, choice: ToolchainChoice) -> bytes:
        toolchain = choice.find(target)
        with TemporaryDirectory(prefix="nnc-") as scratch, step(f"Compiling custom operators for {target.name}"):
            write_custom_library(self._code, _NAME, target, folder := Path(scratch))
            CMakeBuilder(toolchain, "the custom operators").build(folder, _NAME, True, [LIBRARY], folder)
            check_program(folder / LIBRARY, target, toolchain)
            return (folder / LIBRARY).read_bytes()


def _spelled(types: Sequence[TensorType | None]) -> str:
    return "".join(f"{each.dtype.name}{list(map(int, each.shape))};" if each else "-;" for each in types)
