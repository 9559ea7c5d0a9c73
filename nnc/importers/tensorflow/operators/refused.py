"""The operators that nnc has a reason not to convert."""

from fnmatch import fnmatchcase
from functools import cache

from nnc.errors import Unsupported
from nnc.importers import refusals

_WRITERS = (
    "Assign* Apply* SparseApply* ResourceApply* ResourceSparseApply* ResourceScatter* *StridedSliceAssign *CountUpTo "
    "ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMax ScatterMin ScatterUpdate ScatterNd?*"
)
_REASONS: refusals.Reasons = {
    (
        "it is not part of a whole loop",
        "cut the graph outside the loop",
    ): "Enter RefEnter *Exit LoopCond *NextIteration",
    ("it runs only in cuDNN", "export the model on a machine without a GPU"): "CudnnRNN*",
    (
        "nnc can change only a resource variable of a SavedModel or a Keras model, and not in this way",
        "use assign, assign_add, assign_sub, a slice's assign, or scatter_nd_update and its like",
    ): _WRITERS,
    refusals.QUANTIZED: "*Quant* Dequantize Requantiz*",
    refusals.RANDOM: "*Random* *Multinomial *TruncatedNormal*",
    refusals.READS_DATA: "Decode* Parse* Iterator* *Queue* ReadFile AudioSpectrogram Mfcc",
    refusals.DATA_DEPENDENT: "*NonMaxSuppression* Unique* DynamicPartition",
    ("hash tables are not supported", None): "*HashTable* LookupTable*",
    ("it is not an input of the signature", "feed it with --inputs, or fix it with --constant"): "Placeholder*",
    ("it is Python code", None): "*PyFunc*",
    ("it is code for XLA", "export the model without XLA, or convert it to TFLite"): "Xla*",
}


def refusal(op: str) -> Unsupported:
    return refusals.refusal(op, _REASONS)


@cache
def has_effect(op: str) -> bool:
    """Whether it may change a variable."""
    return any(fnmatchcase(op, pattern) for pattern in _WRITERS.split())
