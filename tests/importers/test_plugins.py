"""Custom operators up to the interpreter. tests/emit/test_custom.py compiles them."""

from dataclasses import replace

import numpy as np
import pytest
from flatbuffers import flexbuffers

import nnc
from tests.importers.tflite.writer import Writer, fed, model_of, table
from tests.importers.tflite.writer import floats as fed_floats
from tests.support.environment import ROOT
from tests.support.onnx_models import floats, parse

EXAMPLE = ROOT / "examples/custom_operator"
X = floats(2, 3)
SCALE = nnc.CustomOperator(
    "Scale",
    infer=lambda x, *, by=2.0: (x.shape, x.dtype),
    evaluate=lambda x, by: x * by,
    source=EXAMPLE / "find_peaks.c",
    function="find_peaks",
)


def run(folder, plugins, nodes="y = local.Scale(x)", outputs="float[2, 3] y"):
    (folder / "model.onnx").write_bytes(parse(f"g (float[2, 3] x) => ({outputs}) {{ {nodes} }}").SerializeToString())
    return nnc.Interpreter(nnc.load(folder / "model.onnx", plugins=plugins)).run([X])


def test_attributes_come_from_the_model_or_from_a_default_in_any_function(tmp_path):
    nodes = "t = local.Scale(x)\n y = other.Scale <by = 5.0> (t)"
    np.testing.assert_allclose(run(tmp_path, [SCALE], nodes)[0], X * 10, rtol=1e-6)


def test_a_plugin_for_the_domain_comes_first_and_any_before_nncs_own(tmp_path):
    local = replace(SCALE, domain="local", evaluate=lambda x: x + 1)
    nodes = "a = local.Scale(x)\n b = other.Scale(a)\n y = Relu(b)"
    np.testing.assert_array_equal(run(tmp_path, [SCALE, local, replace(SCALE, name="Relu")], nodes)[0], (X + 1) * 4)


def test_a_constant_operand_decides_a_shape_and_an_omitted_one_is_none(tmp_path):
    repeat = replace(
        SCALE,
        infer=lambda x, unused, count: ((int(count.data), *x.shape), x.dtype),
        evaluate=lambda x, unused, count: np.stack([x] * int(count)) if unused is None else None,
    )
    (y,) = run(tmp_path, [repeat], "n = Constant <value_int = 4> ()\n y = local.Scale(x, , n)", "float[4, 2, 3] y")
    np.testing.assert_array_equal(y, [X] * 4)


def test_a_plugin_serves_a_branch(tmp_path):
    branch = "b () => (float[2, 3] z) { z = local.Scale(x) }"
    nodes = f"c = Constant <value = bool {{1}}> ()\n y = If <then_branch = {branch}, else_branch = {branch}> (c)"
    np.testing.assert_array_equal(run(tmp_path, [SCALE], nodes)[0], X * 2)


def test_plugins_last_for_one_load(tmp_path):
    run(tmp_path, SCALE)
    with pytest.raises(nnc.Error, match=r"(?s)Scale \(domain local\).*no kernel is registered.*--plugin"):
        run(tmp_path, None)


def test_tflite_options_are_a_flexbuffer_or_raw_bytes(tmp_path):
    def run_tflite(operator, options):
        writer = model_of("Scale", fed_floats(2, 3), customOptions=list(options))
        graph = nnc.load(writer.save(tmp_path), plugins=[operator])
        return nnc.Interpreter(graph).run(writer.arrays)[0] / writer.arrays[0]

    np.testing.assert_allclose(run_tflite(SCALE, b""), 2)
    np.testing.assert_allclose(run_tflite(SCALE, flexbuffers.Dumps({"by": [1, 2, 4]})), [[1, 2, 4]] * 2)
    raw = replace(SCALE, evaluate=lambda x, *, custom_options: x * custom_options[1])
    np.testing.assert_allclose(run_tflite(raw, b"\x01\x08\xff"), 8)
    with pytest.raises(nnc.Error, match=r"(?s)not a FlexBuffers map.*custom_options"):
        run_tflite(SCALE, b"\x01\x08\xff")


def test_a_quantized_tflite_layer_computes_on_real_values(tmp_path):
    def grid(scale, zero_point):
        return table("QuantizationParameters", scale=[scale], zeroPoint=[zero_point])

    writer = Writer()
    x = writer.input(fed([-3, 1, 9], np.int8), quantization=grid(0.5, 1))
    writer.graph.outputs = [writer.tensor(np.int8, [3], quantization=grid(0.25, -10))]
    writer.operator("Scale", [x], writer.graph.outputs)
    (y,) = nnc.Interpreter(nnc.load(writer.save(tmp_path), plugins=[SCALE])).run(writer.arrays)
    np.testing.assert_array_equal(y, np.int8([-26, -10, 22]), strict=True)


def write_in_place(x):
    x += 1
    return x


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"name": ""}, "name must be"),
        ({"infer": (2, 3)}, "`infer` of the custom operator 'Scale' must be a function"),
        ({"source": "kernel.py"}, r"\.c, \.cc"),
        ({"source": "absent.c"}, "cannot read .*absent.c, the source of"),
        ({"function": "a b"}, "cannot name the C function"),
        ({"function": None}, "has no function 'Scale'"),
        ({"infer": lambda x: 1 / 0}, r"shape rule .* failed: ZeroDivisionError.*test_plugins.py, line \d+"),
        ({"infer": lambda x, y: x}, "shape rule .* missing 1 required"),
        ({"infer": lambda x: x.shape}, r"(?s)returned \(2, 3\).*\(shape, dtype\)"),
        ({"infer": lambda x: None}, "returned None"),
        ({"infer": lambda x: []}, "no results"),
        ({"infer": lambda x: ((2, 1.5), "float32")}, r"returned \(\(2, 1.5\)"),
        ({"infer": lambda x: ((2, -3), "float32")}, "negative extent"),
        ({"infer": lambda x: (x.shape, "int32")}, "'y' is float32 in the model, but int32 by the shape rule"),
        ({"scratch_bytes": lambda x: -1}, "scratch rule .* returned -1"),
        ({"evaluate": lambda x, by=3.0: x}, "different defaults for 'by'"),
        ({"evaluate": lambda x: x.T}, r"returned float32\[3, 2\], but its shape rule says float32\[2x3\]"),
        ({"evaluate": lambda x: x > 0}, "returned bool"),
        ({"evaluate": lambda x: (x, x)}, r"returned 2 result\(s\), and its shape rule 1"),
        ({"evaluate": lambda x: None}, "returned None, not an array"),
        ({"evaluate": write_in_place}, "numpy function .* read-only"),
    ],
)
def test_a_mistake_in_an_operator_is_named(mistake, message, tmp_path):
    with pytest.raises(nnc.Error, match=message):
        run(tmp_path, [replace(SCALE, **mistake)])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = local.Scale <bye = 1.0> (x)", "does not take the attribute 'bye'"),
        ("y = local.Scale <by = float[1] {2}> (x)", "attribute 'by' is not a number"),
        ("t, y = local.Scale(x)", "has 2 outputs, but the shape rule .* gives 1"),
    ],
)
def test_a_layer_that_the_operator_does_not_fit_is_refused(nodes, message, tmp_path):
    with pytest.raises(nnc.Error, match=message):
        run(tmp_path, [SCALE], nodes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read the plugin"),
        ("x = 1", "defines no operator"),
        ("def (", "SyntaxError.*line 1"),
        ("\nimport absent_module", r"ModuleNotFoundError.*plugin.py, line 2"),
        ("import nnc\nnnc.CustomOperator('A')", "missing 3 required"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, message, tmp_path):
    if text:
        (tmp_path / "plugin.py").write_text(text)
    with pytest.raises(nnc.Error, match=message):
        run(tmp_path, [tmp_path / "plugin.py"])


def test_what_is_no_plugin_or_a_rival_is_refused(tmp_path):
    for plugins, message in (
        ([len], "a plugin is an nnc.CustomOperator"),
        ([EXAMPLE / "find_peaks.c"], "not a .py file"),
        ([SCALE, replace(SCALE)], "defined twice"),
    ):
        with pytest.raises(nnc.Error, match=message):
            run(tmp_path, plugins)


def test_a_files_source_is_beside_it_and_naming_it_twice_is_harmless(tmp_path):
    (tmp_path / "k.c").write_text("const char* Scale(const nnc_custom_call* call);")
    (tmp_path / "p.py").write_text(
        "import nnc\nall = [nnc.CustomOperator('Scale', infer=lambda x: x, evaluate=abs, source='k.c')]"
    )
    np.testing.assert_array_equal(run(tmp_path, [tmp_path / "p.py", f"{tmp_path}/./p.py"])[0], abs(X))
