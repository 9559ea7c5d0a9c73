"""The operators of the domain ai.onnx.ml, in which scikit-learn's linear models, networks and scalers are written."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers import refusals
from nnc.importers.layers import dense
from nnc.importers.onnx.layers import NodeLayer
from nnc.importers.onnx.operators.common import Ints, choose
from nnc.importers.operands import cast
from nnc.importers.source import Converter
from nnc.importers.tables import look_up
from nnc.ir import FLOAT32, INT32, INT64, Array, Value, constant, fixed

DOMAIN = "ai.onnx.ml"
Floats = Sequence[float]
Texts = Sequence[bytes]

_LAST_KEY_COUNTS_SINCE = 4
_NUMBERED = "number the classes or the categories before training"
_REASONS: refusals.Reasons = {
    ("nnc does not compile decision trees", "use a compiler for trees, such as Treelite or emlearn"): "TreeEnsemble*",
    ("nnc does not compile kernel machines", "train a linear model or a network instead"): "SVM*",
    ("it works on strings or maps", _NUMBERED): "CastMap CategoryMapper DictVectorizer",
}
_TRANSFORMS: dict[str, Callable[[Value], Value]] = {
    "NONE": lambda scores: scores,
    "LOGISTIC": ops.Sigmoid,
    "SOFTMAX": ops.Softmax(1),
}


def converter_for(operator: str, opset: int) -> Converter:
    if operator == "LabelEncoder" and opset < _LAST_KEY_COUNTS_SINCE:
        return _encode_distinct_labels
    if operator not in CONVERTERS:
        raise refusals.refusal(operator, _REASONS, CONVERTERS)
    return CONVERTERS[operator]


def _as_rows(x: Value) -> Value:
    ops.require(x.rank in (1, 2), f"expected [samples, features], not {x.type}")
    return x if x.rank == 2 else ops.unsqueeze(x, [0])


def _per_feature(values: Sequence[float], x: Value, what: str) -> Value:
    ops.require(len(values) in (1, *x.shape[-1:]), f"its {len(values)} {what} do not fit {x.type}")
    return constant(values, x.dtype)


def _linear(x: Value, coefficients: Floats, intercepts: Floats) -> Value:
    rows = cast(_as_rows(x), FLOAT32)
    fits = intercepts and len(coefficients) == len(intercepts) * rows.shape[1]
    ops.require(bool(fits), f"its {len(coefficients)} coefficients do not fit {x.type}")
    weights = constant(np.reshape(coefficients, (len(intercepts), -1)), FLOAT32)
    return dense(rows, 1, weights, constant(intercepts, FLOAT32))


def _linear_classifier(
    x: Value,
    *,
    layer: NodeLayer,
    coefficients: Floats,
    classlabels_ints: Ints = (),
    classlabels_strings: Texts = (),
    intercepts: Floats = (),
    multi_class: int = 0,  # It describes the training.
    post_transform: str = "NONE",
) -> list[Value | None]:
    classes = len(classlabels_ints or classlabels_strings)
    scores = _linear(x, coefficients, intercepts or [0] * classes)
    if scores.shape[1] == 1:
        raise Unsupported("it has one score for two classes, and runtimes disagree on the other one")
    ops.require(scores.shape[1] == classes, f"it has {classes} labels for {scores.shape[1]} scores")
    transformed = choose("post_transform", post_transform, _TRANSFORMS)(scores)
    if not layer.outputs[0]:
        return [None, transformed]
    if classlabels_strings:
        raise Unsupported("its labels are strings", f"compile only the probabilities with --outputs, or {_NUMBERED}")
    best = ops.reshape(ops.ArgReduce(1, "max")(scores), scores.shape[:1])
    return [ops.Gather(0)(constant(classlabels_ints, INT64), best), transformed]


def _linear_regressor(
    x: Value, *, coefficients: Floats, intercepts: Floats = (), post_transform: str = "NONE", targets: int = 1
) -> Value:
    ops.require(len(intercepts) in (0, targets), f"it has {len(intercepts)} intercepts for {targets} targets")
    transforms = _TRANSFORMS if targets > 1 else {"NONE": _TRANSFORMS["NONE"]}  # On one, runtimes disagree.
    return choose("post_transform", post_transform, transforms)(_linear(x, coefficients, intercepts or [0] * targets))


def _scaler(x: Value, *, offset: Floats = (0,), scale: Floats = (1,)) -> Value:
    x = x if x.dtype.kind == "f" else cast(x, FLOAT32)
    return cast(ops.Mul(ops.Sub(x, _per_feature(offset, x, "offsets")), _per_feature(scale, x, "scales")), FLOAT32)


def _normalizer(x: Value, *, norm: str = "MAX") -> Value:
    rows, total = cast(_as_rows(x), FLOAT32), ops.Reduce("sum", (1,))
    norms: dict[str, Callable[[], Value]] = {
        "MAX": lambda: ops.Reduce("max", (1,))(rows),
        "L1": lambda: total(ops.Abs(rows)),
        "L2": lambda: ops.Sqrt(total(ops.Mul(rows, rows))),
    }
    divisors = choose("norm", norm, norms)()
    return ops.reshape(ops.Div(rows, ops.Where(ops.Equal(divisors, 0), 1, divisors)), x.shape)


def _imputer(
    x: Value,
    *,
    imputed_value_floats: Floats = (),
    imputed_value_int64s: Ints = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> Value:
    is_float = x.dtype.kind == "f"
    missing = replaced_value_float if is_float else replaced_value_int64
    imputed = _per_feature(imputed_value_floats if is_float else imputed_value_int64s, x, "imputed values")
    return ops.Where(_is(x, missing), imputed, x)


def _is(x: Value, value: float) -> Value:
    return ops.Not(ops.Equal(x, x)) if np.isnan(value) else ops.Equal(x, value)


def _extract_features(x: Value, indices: Value) -> Value:
    rows = ops.unsqueeze(x, [0]) if x.rank == 1 else x
    return ops.Gather(rows.rank - 1)(rows, ops.reshape(indices, [indices.size]))


def _vectorize_features(*parts: Value, inputdimensions: Ints) -> Value:
    """Each part is cut, or padded with zeros, to its stated width."""
    ops.require(len(parts) == len(inputdimensions), f"it states {len(inputdimensions)} widths for {len(parts)} inputs")
    fitted = []
    for part, width in zip(parts, inputdimensions, strict=True):
        kept = ops.slice_axes(cast(_as_rows(part), FLOAT32), {1: slice(width)})
        fitted.append(ops.pad(kept, [(0, 0), (0, width - fixed(kept.shape[1]))]))
    return ops.concat(fitted, 1)


def _one_hot(x: Value, *, cats_int64s: Ints = (), cats_strings: Texts = (), zeros: int = 1) -> Value:
    if cats_strings:
        raise Unsupported("its categories are strings", _NUMBERED)
    numbers = np.arange(len(cats_int64s), dtype=INT32)
    places = look_up(np.array(cats_int64s, INT64), numbers, cast(x, INT64), len(numbers))
    if not zeros:  # Then an unknown category must fail, as an index past the end does.
        places = ops.Gather(0)(constant(numbers), places)
    return cast(ops.Equal(ops.unsqueeze(places, [x.rank]), numbers), FLOAT32)


def _listed(layer: NodeLayer, kind: str) -> Array:
    for spelling, dtype in ("int64s", INT64), ("floats", FLOAT32):
        if f"{kind}_{spelling}" in layer.attributes:
            return np.array(layer.attributes[f"{kind}_{spelling}"], dtype)
    if isinstance(tensor := layer.attributes.get(f"{kind}_tensor"), TensorProto):
        return layer.scope.read(tensor)
    raise Unsupported(f"its {kind} are strings", _NUMBERED)


def _label_table(layer: NodeLayer) -> tuple[Array, Array]:
    keys, values = _listed(layer, "keys"), _listed(layer, "values")
    ops.require(keys.ndim == 1 and keys.shape == values.shape, "its keys and its values differ in number")
    return keys, values


def _encode_distinct_labels(x: Value, *, layer: NodeLayer, **attributes: Any) -> Value:
    """The early opsets do not say which of equal keys counts."""
    keys, values = _label_table(layer)
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    if not np.array_equal(values[firsts][numbers], values, equal_nan=True):
        raise Unsupported(
            "it repeats a key with different values, and runtimes disagree on which one counts", "list each key once"
        )
    return _encode_labels(x, layer=layer, **attributes)


def _encode_labels(x: Value, *, layer: NodeLayer, **attributes: Any) -> Value:
    """Of equal keys the last counts, and a NaN matches any NaN."""
    keys, values = _label_table(layer)
    ops.require(keys.dtype == x.dtype, f"its keys of {keys.dtype} do not fit {x.type}")
    usual = attributes.get("default_float", -0.0) if values.dtype.kind == "f" else attributes.get("default_int64", -1)
    default = constant(_listed(layer, "default").reshape(()) if "default_tensor" in attributes else usual, values.dtype)
    is_number = keys == keys
    found = look_up(keys[is_number], values[is_number], x, default)
    return found if is_number.all() else ops.Where(_is(x, np.nan), values[~is_number][-1], found)


def _zip_map(scores: Value, *, classlabels_int64s: Ints = (), classlabels_strings: Texts = ()) -> Value:
    """In place of a map for each sample, a row with a column for each label."""
    return _as_rows(scores)


CONVERTERS: dict[str, Converter] = {
    "ArrayFeatureExtractor": _extract_features,
    "Binarizer": lambda x, *, threshold=0.0: cast(
        ops.Less(threshold, cast(x, np.result_type(x.dtype, FLOAT32))), x.dtype
    ),
    "FeatureVectorizer": _vectorize_features,
    "Imputer": _imputer,
    "LabelEncoder": _encode_labels,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "Normalizer": _normalizer,
    "OneHotEncoder": _one_hot,
    "Scaler": _scaler,
    "ZipMap": _zip_map,
}
