"""The CPU backend: kernel choice, the cost model and weight packing."""

from nnc.backends.cpu.peak import peak_task
from nnc.backends.cpu.selection import OPTIMISATIONS, select_tasks

__all__ = ["OPTIMISATIONS", "peak_task", "select_tasks"]
