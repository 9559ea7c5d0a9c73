"""Control flow whose way is known at compile time, and the reasons for refusing the rest."""

from fnmatch import fnmatchcase
from functools import cache

from nnc.errors import Unsupported
from nnc.importers import refusals
from nnc.importers.operands import integer, known
from nnc.importers.source import Converter, Layer
from nnc.ir import Value, constant

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
BRANCHING = ("Case", "If", "StatelessCase", "StatelessIf")
SWITCHES = ("RefSwitch", "Switch")
VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
# Their outputs after the first are for the gradient.
WITH_BYPRODUCTS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "Merge")

_WRITERS = (
    "Assign* Apply* SparseApply* ResourceApply* ResourceSparseApply* ResourceScatter* *StridedSliceAssign *CountUpTo "
    "ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMax ScatterMin ScatterUpdate ScatterNd?*"
)
_REASONS: refusals.Reasons = {
    ("loops are not supported", "unroll the loop; Keras's recurrent layers take unroll=True"): (
        "While StatelessWhile For Enter RefEnter Exit RefExit LoopCond *NextIteration TensorArray* TensorList*"
    ),
    ("it runs only in cuDNN", "export the model on a machine without a GPU"): "CudnnRNN*",
    ("state, which a variable keeps between runs, is not supported", None): _WRITERS,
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
    """Whether it may change a variable. A loop's body might."""
    return op == "While" or any(fnmatchcase(op, pattern) for pattern in _WRITERS.split())


def _switch(x: Value, condition: Value) -> list[Value | None]:
    return [None, x] if known(condition, "condition").item() else [x, None]


def _if(condition: Value) -> list[Value | None]:
    """Anything but a scalar is true unless it is empty."""
    holds = condition.size if condition.rank else known(condition, "condition").item()
    return [condition, None] if holds else [None, condition]


def _case(index: Value, *, layer: Layer) -> list[Value | None]:
    """The last branch is the default."""
    count, wanted = len(layer.outputs), integer(index, "branch index")
    return [index if k == (wanted if 0 <= wanted < count else count - 1) else None for k in range(count)]


def _merge(taken: Value, *others: Value) -> Value:
    if others:
        raise Unsupported("which of its inputs comes first is not known at compile time")
    return taken


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(SWITCHES, _switch),
    "Merge": _merge,
    "If": _if,
    "StatelessIf": _if,
    "Case": _case,
    "StatelessCase": _case,
    "Assert": lambda: constant(True),
    "NoOp": lambda: constant(True),
    "CheckNumerics": lambda x, *, message: x,
    "EnsureShape": lambda x, *, shape: x,
    "Identity": lambda x: x,
    "PlaceholderWithDefault": lambda x, *, shape: x,
    "PreventGradient": lambda x, *, message: x,
    "Snapshot": lambda x: x,
    "StopGradient": lambda x: x,
    "ReadVariableOp": lambda variable, *, dtype: variable,
}
