"""Operators that read or write at indices which another tensor holds."""

from nnc import ops
from nnc.importers.operands import integers
from nnc.importers.source import Converter
from nnc.importers.tf_common import indexing

CONVERTERS: dict[str, Converter] = {
    "EMBEDDING_LOOKUP": lambda indices, table: ops.Gather(0)(table, indices),
    "GATHER": indexing.gather,
    "GATHER_ND": indexing.gather_nd,
    "REVERSE_SEQUENCE": indexing.reverse_sequence,
    "MATRIX_DIAG": indexing.matrix_diag,
    "MATRIX_SET_DIAG": indexing.matrix_set_diag,
    "ONE_HOT": indexing.one_hot,
    "WHERE": indexing.where,
    "SCATTER_ND": lambda indices, updates, shape: indexing.scatter(indices, updates, integers(shape, "shape")),
    "SEGMENT_SUM": indexing.segment_sum,
    "SPARSE_TO_DENSE": indexing.sparse_to_dense,
    "UNSORTED_SEGMENT_MAX": indexing.unsorted_segment("max"),
    "UNSORTED_SEGMENT_MIN": indexing.unsorted_segment("min"),
    "UNSORTED_SEGMENT_PROD": indexing.unsorted_segment("product"),
    "UNSORTED_SEGMENT_SUM": indexing.unsorted_segment("sum"),
}
