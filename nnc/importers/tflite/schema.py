"""The flatbuffer bindings, and what an operator's options mean. Circle's schema extends TFLite's, so they read both."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from circle_schema.v0_10 import circle as _bindings
from flatbuffers import flexbuffers

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import Shape, Value

circle: Any = _bindings  # They have no annotations.
BUILTINS = circle.BuiltinOperator.BuiltinOperator

# A table is named after its operator, except for those that several operators share or that abbreviate it.
_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "Reducer"),
    **dict.fromkeys(("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"), "Random"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}

# These steer only quantized arithmetic, and converters set them on float operators too.
_QUANTIZED_ONLY = {"asymmetricQuantizeInputs", "potScaleInt16", "quantizedBiasType"}

SAME: int = circle.Padding.Padding.SAME
VALID: int = circle.Padding.Padding.VALID

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "RELU": ops.relu,
    "RELU6": lambda x: ops.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: ops.clip(x, 0 if x.dtype.kind == "u" else -1, 1),
}


def name_of(enumeration: type, code: int) -> str:
    """The schema's name for a code, or the number itself if it is newer than the bindings."""
    return next((name for name, value in vars(enumeration).items() if value == code), f"#{code}")


def flexbuffer_attributes(options: bytes) -> dict[str, Any]:
    """A custom operator's options. The format leaves their meaning open, but converters write a FlexBuffers map."""
    try:
        if not options or (root := flexbuffers.GetRoot(options)).IsMap:
            return dict(root.Value) if options else {}
    except Exception:  # The reader trusts its input, and fails in many ways on other bytes.
        pass
    hint = "give the plugin's functions a parameter `custom_options`, which receives the bytes"
    raise Unsupported("its options are not a FlexBuffers map", hint)


def table_name(kind: str) -> str:
    """In lower case, since an operator's name does not tell where its table's has capitals."""
    return _TABLES.get(kind, kind.replace("_", "")).lower() + "optionst"


def attribute_name(field: str) -> str:
    return re.sub("(?=[A-Z])", "_", field).lower()


def attributes(kind: str, table: Any) -> dict[str, Any]:
    """The options that differ from the schema's defaults, under the schema's names.

    Those of another operator's table keep its name as a prefix, so that no converter takes them for its own.
    """
    if table is None:
        return {}
    own_name = type(table).__name__
    prefix = "" if own_name.lower() == table_name(kind) else own_name.removesuffix("T") + "."
    defaults = vars(type(table)())
    options = {field: tuple(v.tolist()) if isinstance(v, np.ndarray) else v for field, v in vars(table).items()}
    return {
        prefix + attribute_name(field): value
        for field, value in options.items()
        if value != defaults[field] and field not in _QUANTIZED_ONLY
    }


def activate(x: Value, fused_activation_function: int) -> Value:
    name = name_of(circle.ActivationFunctionType.ActivationFunctionType, fused_activation_function)
    if name == "NONE":
        return x
    if name not in ACTIVATIONS:  # The schema allows more, but LiteRT's kernels skip or reject them.
        raise Unsupported(f"the fused activation {name} is not supported")
    return ACTIVATIONS[name](x)


def padded(window: ops.Window, padding: int, extents: Shape) -> ops.Window:
    ops.require(padding in (SAME, VALID), f"there is no padding mode {padding}")
    return window.same_padded(extents) if padding == SAME else window
