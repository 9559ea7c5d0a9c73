"""Boards and instruction sets, as data."""

from nnc.targets.catalogue import TARGETS, Target, find_target, host_architecture, runs_on_host
from nnc.targets.instruction_sets import InstructionSet

__all__ = ["TARGETS", "InstructionSet", "Target", "find_target", "host_architecture", "runs_on_host"]
