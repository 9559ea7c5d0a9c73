"""The operators of ai.onnx.ml against ONNX Runtime, and models as scikit-learn's converter writes them."""

import numpy as np
import onnx
import pytest

import nnc
from nnc.errors import InvalidModel, Unsupported
from tests.support.onnx_models import assert_matches_onnx_runtime, floats, interpret, single_node

X = floats(5, 3)
GAPS = np.float32([[np.nan, 1, 0], [2, np.nan, -4], [0, 0, 0]])
CODES = np.array([[7, -2], [40, 3]])
WEIGHTS = {"coefficients": floats(12).tolist(), "intercepts": floats(4).tolist()}
CASES = [
    ("Scaler", [X], {"offset": [1.0, 2, 3], "scale": [0.5, -1, 2]}),
    ("Scaler", [CODES], {"offset": [1.5], "scale": [3.0]}),
    *(("Normalizer", [x], {"norm": norm}) for norm in ("MAX", "L1", "L2") for x in (X, X[0], X * 0)),
    ("Binarizer", [X], {"threshold": 0.25}),
    ("Imputer", [GAPS], {"imputed_value_floats": [5.0, 6, 7], "replaced_value_float": np.nan}),
    ("Imputer", [CODES], {"imputed_value_int64s": [9], "replaced_value_int64": 3}),
    *(("ArrayFeatureExtractor", [x, np.array([[2], [0]])], {}) for x in (X, X[0])),
    ("FeatureVectorizer", [X, X], {"inputdimensions": [2, 4]}),
    ("OneHotEncoder", [CODES], {"cats_int64s": [3, 7, -2]}),
    ("LabelEncoder", [CODES], {"keys_int64s": [40, -2, 7], "values_floats": [0.5, 1, 2], "default_float": 9.0}),
    ("LabelEncoder", [GAPS], {"keys_floats": [np.nan, 2, 0], "values_int64s": [4, 5, 6]}),
    ("LinearRegressor", [X], {"targets": 4, **WEIGHTS}),
    ("LinearRegressor", [X], {"coefficients": [1.0, 2, 3]}),
    *(
        ("LinearClassifier", [X], {"classlabels_ints": [8, 6, 4, 2], "post_transform": kind, "outputs": 2, **WEIGHTS})
        for kind in ("NONE", "SOFTMAX", "LOGISTIC")
    ),
]


def ml_node(operator, operands, attributes, opset=4):
    model, feed = single_node(operator, *operands, domain="ai.onnx.ml", **attributes)
    model.opset_import[0].version = opset
    return model, feed


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_against_onnx_runtime(case, tmp_path):
    assert_matches_onnx_runtime(*ml_node(*case), tmp_path)


def encode(keys, values, opset, folder):
    x = np.float32([1, np.nan, 2, 3])
    node = ml_node("LabelEncoder", [x], {"keys_floats": keys, "values_int64s": values}, opset)
    return interpret(*node, folder)[0].tolist()


def test_the_last_of_equal_keys_counts_as_the_standard_says(tmp_path):
    assert encode([1.0, np.nan, 2, 1, np.nan], [10, 20, 30, 40, 50], 4, tmp_path) == [40, 50, 30, -1]


def test_early_opsets_map_a_nan_and_may_repeat_a_pair(tmp_path):
    assert encode([1.0, np.nan, 2, 1, np.nan], [10, 20, 30, 10, 20], 2, tmp_path) == [10, 20, 30, -1]


@pytest.mark.parametrize("key", [1.0, np.nan])
def test_early_opsets_leave_open_which_of_equal_keys_counts(key, tmp_path):
    with pytest.raises(Unsupported, match="repeats a key"):
        encode([key, 2, key], [10, 20, 30], 3, tmp_path)


@pytest.mark.parametrize("keys", [{"keys_int64s": [1, 2, 3]}, {"keys_floats": [1.5, 2]}])
def test_keys_must_fit_the_values_and_the_input(keys, tmp_path):
    with pytest.raises(InvalidModel, match="its keys"):
        interpret(*ml_node("LabelEncoder", [CODES], {**keys, "values_int64s": [4, 5]}), tmp_path)


def test_an_unknown_category_fails_if_the_model_says_so(tmp_path):
    with pytest.raises(nnc.Error, match="out of range"):
        interpret(*ml_node("OneHotEncoder", [CODES], {"cats_int64s": [3, 7, -2], "zeros": 0}), tmp_path)


@pytest.mark.parametrize(("operator", "reason"), [("TreeEnsembleRegressor", "trees"), ("SVMRegressor", "kernel mach")])
def test_trees_and_kernel_machines_are_refused_by_name(operator, reason, tmp_path):
    with pytest.raises(Unsupported, match=f"{operator}.*{reason}"):
        interpret(*ml_node(operator, [X], {}), tmp_path)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", [(0, 1), (5, 3, 9), ("no", "yes")])
@pytest.mark.parametrize("kind", ["linear_model.LogisticRegression", "neural_network.MLPClassifier"])
def test_a_pipeline_as_skl2onnx_writes_it_by_default(kind, labels, tmp_path):
    skl2onnx, module = pytest.importorskip("skl2onnx"), pytest.importorskip(f"sklearn.{kind.split('.')[0]}")
    from sklearn import impute, pipeline, preprocessing

    x = floats(60, 4) * 3 + 1
    y, x[::7, 2] = np.array(labels)[x[:, : len(labels)].argmax(1)], np.nan
    steps = impute.SimpleImputer(), preprocessing.StandardScaler(), getattr(module, kind.split(".")[1])()
    fitted = pipeline.make_pipeline(*steps).fit(x, y)
    onnx.save(skl2onnx.to_onnx(fitted, x), path := tmp_path / "model.onnx")
    options = {"input_shapes": {"X": x.shape}}
    if isinstance(labels[0], str):
        with pytest.raises(Unsupported, match="string"):
            nnc.load(path, **options)
        options["outputs"] = ["output_probability"]
    *predicted, probabilities = nnc.Interpreter(graph := nnc.load(path, **options)).run([x])
    np.testing.assert_allclose(probabilities, fitted.predict_proba(x), atol=1e-5)
    assert all((each == fitted.predict(x)).all() for each in predicted)
    if len(labels) == 3:
        report = nnc.verify(graph)
        assert report.passed and "ONNX Runtime" in str(report)
