"""Why an operator has no converter."""

from nnc.errors import Unsupported
from nnc.importers import refusals

_REASONS: refusals.Reasons = {
    ("no runtime defines what it computes", None): "CONCAT_EMBEDDINGS",
    refusals.DATA_DEPENDENT: "UNIQUE",
    refusals.RANDOM: "MULTINOMIAL RANDOM_*",
    ("hash tables are not supported", None): "HASHTABLE*",
    ("strings are not supported", None): "SKIP_GRAM",
}
_CUSTOM_REASONS: refusals.Reasons = {
    ("it is code for an Edge TPU", "use the model as it was before the Edge TPU compiler"): "edgetpu-custom-op",
    (
        "it is a TensorFlow operator, which a recurrent layer needs only if its batch size is open",
        "give the Keras model's Input batch_size=1 and convert it again, with TFLITE_BUILTINS only",
    ): "FlexTensorList*",
    ("it is a TensorFlow operator", "compile the Keras file or the SavedModel that it was converted from"): "Flex*",
    refusals.NO_KERNEL: "*",
}


def refusal(kind: str, is_custom: bool) -> Unsupported:
    return refusals.refusal(kind, _CUSTOM_REASONS if is_custom else _REASONS)
