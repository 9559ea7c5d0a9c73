"""Why an operator has no converter."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from nnc.errors import Unsupported, did_you_mean

# A reason and its hint, if it has one, with the operators that it covers: names and patterns, between spaces.
Reasons = Mapping[tuple[str, str | None], str]

QUANTIZED = "quantized operators are not supported in this format", "use the float model"
RANDOM = "its result is random", "export the model for inference"
DATA_DEPENDENT = "its output shape depends on the data", None
READS_DATA = "it reads or decodes data", "feed its result with --inputs NAME --input-shape NAME=SHAPE"
NO_KERNEL = "no kernel is registered for it", "define it as a custom operator in a file, and name that with --plugin"
IN_FLOAT32 = "export the model in float32 or float16"
TRAINING = "it serves training", "use the net as it is deployed"


def refusal(kind: str, reasons: Reasons, known: Iterable[str] = ()) -> Unsupported:
    for (reason, hint), patterns in reasons.items():
        if any(fnmatchcase(kind, pattern) for pattern in patterns.split()):
            return Unsupported(reason, hint)
    return Unsupported("nnc has no converter for it", did_you_mean(kind, known))
