"""From a sequence to the files of a standalone C++ project."""

from nnc.emit.interface import MAX_THREADS, TYPE_CODES, max_rank
from nnc.emit.names import check_library_name
from nnc.emit.project import EMIT_KINDS, WEIGHTS_MODES, Project, write_custom_library, write_project
from nnc.emit.self_test import SelfTest

__all__ = [
    "EMIT_KINDS",
    "MAX_THREADS",
    "TYPE_CODES",
    "WEIGHTS_MODES",
    "Project",
    "SelfTest",
    "check_library_name",
    "max_rank",
    "write_custom_library",
    "write_project",
]
