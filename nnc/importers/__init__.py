"""Model files in, graphs out. Nothing after this package knows which framework a graph came from."""

from nnc.importers.boundary import Boundary
from nnc.importers.registry import FORMATS, import_model
