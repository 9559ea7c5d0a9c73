"""An operator's options table, as the attributes of a layer."""

import re
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from nnc.errors import Unsupported

# A table is named after its operator, except for those that several operators share or that abbreviate it.
_TABLES = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), "Reducer"),
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}

# These steer only quantized arithmetic, and converters set them on float operators too.
_QUANTIZED_ONLY = {"asymmetricQuantizeInputs", "potScaleInt16", "quantizedBiasType"}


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
