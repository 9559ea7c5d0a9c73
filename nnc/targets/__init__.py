"""Boards and instruction sets, as data, and the compilers for them."""

from nnc.targets.catalogue import (
    TARGETS,
    Target,
    architecture_of,
    find_target,
    host_architecture,
    is_native,
    runs_on_host,
)
from nnc.targets.instruction_sets import InstructionSet, Product
from nnc.targets.toolchains import Toolchain, ToolchainChoice
