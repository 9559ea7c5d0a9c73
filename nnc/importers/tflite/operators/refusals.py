"""Why an operator has no converter."""

from nnc.errors import Unsupported
from nnc.importers.refusals import NO_KERNEL

_REASONS = {
    "no runtime defines what it computes": ("CONCAT_EMBEDDINGS",),
    "its output shape depends on the data": ("UNIQUE",),
    "its result is random": ("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"),
    "hash tables are not supported": (
        "HASHTABLE",
        "HASHTABLE_FIND",
        "HASHTABLE_IMPORT",
        "HASHTABLE_SIZE",
    ),
    "strings are not supported": ("SKIP_GRAM",),
}


def refusal(kind: str, is_custom: bool) -> Unsupported:
    for reason, kinds in _REASONS.items():
        if kind in kinds:
            return Unsupported(reason)
    if kind == "edgetpu-custom-op":
        return Unsupported("it is code for an Edge TPU", "use the model as it was before the Edge TPU compiler")
    if is_custom and kind.startswith("Flex"):
        return Unsupported("it is a TensorFlow operator", "convert the model with TFLITE_BUILTINS only")
    if is_custom:
        return Unsupported(*NO_KERNEL)
    return Unsupported("nnc has no converter for it")
