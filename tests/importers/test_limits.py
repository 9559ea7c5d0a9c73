"""Small files that ask for absurd amounts of work."""

import zipfile

import numpy as np
import onnx
import pytest

import nnc
from nnc.ir import limits
from tests.importers.tflite.writer import Writer, floats, table
from tests.support.onnx_models import Fixed, parse, single_node
from tests.support.onnx_models import floats as array


def compile_model(model, folder, **options):
    onnx.save(model, folder / "model.onnx")
    return nnc.compile(nnc.load(folder / "model.onnx"), folder / "out", emit="source", **options)


@pytest.fixture
def few_steps(monkeypatch):
    """The real bound takes seconds to reach."""
    monkeypatch.setattr(limits, "_BASE_STEPS", 2000)


ONE, HUGE = Fixed([[1]], np.float32), 40_000
SCALARS = [Fixed(number, np.int64) for number in (0, 2**31 - 1, 1)]
PICTURE = array(1, 1, 2, 2)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("ConstantOfShape", [[HUGE, HUGE]], {}, "6,104 MiB of constants"),
        ("ConstantOfShape", [[2**31, 2**31]], {}, "more than 2147483647 elements"),
        ("ConstantOfShape", [[0, 2**40, 2**40]], {}, "more than 2147483647 elements"),
        ("Reshape", [array(1), [1] * 100], {}, "100 axes"),
        ("Expand", [ONE, [HUGE, HUGE]], {}, "MiB of constants"),
        ("Tile", [ONE, [HUGE, HUGE]], {}, "MiB of constants"),
        ("Pad", [ONE, [HUGE, HUGE, 0, 0]], {}, "MiB of constants"),
        ("Pad", [array(2), [2**30, 0]], {"mode": "edge"}, "MiB of constants"),
        ("Range", SCALARS, {}, "MiB of constants"),
        ("OneHot", [np.int64([1]), SCALARS[1], [0, 1]], {}, "MiB of constants"),
        ("Resize", [PICTURE, None, None, [1, 1, 1, 2**30]], {}, "MiB of constants"),
        ("ConvTranspose", [PICTURE, Fixed(PICTURE)], {"strides": [HUGE, HUGE]}, "expands into more than"),
        ("MaxPool", [PICTURE], {"kernel_shape": [3000] * 2, "pads": [1499] * 4, "outputs": 2}, "expands into"),
    ],
)
def test_absurd_sizes_are_refused_before_they_are_computed(tmp_path, operator, operands, attributes, message):
    with pytest.raises(nnc.Error, match=message):
        compile_model(single_node(operator, *operands, **attributes)[0], tmp_path)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = MatMul(square, square)", "computing the model's constants takes more than"),
        ("a = Add(x, square) b = Expand(two, shape) y = Add(a, b)", "1,717 MiB of constants"),
    ],
)
def test_constants_that_are_only_views_count_too(tmp_path, nodes, message):
    text = f"""g (float[1] x) => (float[] y) <int64[2] shape = {{15000, 15000}}, float two = {{2}}> {{
        square = ConstantOfShape(shape) {nodes} }}"""
    with pytest.raises(nnc.Error, match=message):
        compile_model(parse(text), tmp_path)


def test_the_bounds_grow_with_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_BASE_BYTES", 0)
    model, _ = single_node("Tile", Fixed(np.ones(10_000, np.float32)), [32])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    assert nnc.load(tmp_path / "m.onnx").outputs[0].shape == (320_000,)
    with pytest.raises(nnc.Error, match="MiB of constants"):
        compile_model(single_node("Tile", ONE, [1, 320_000])[0], tmp_path)


def test_the_bounds_grow_with_weights_that_the_user_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_BASE_BYTES", 0)
    onnx.save(parse("g (float[9000] x, float[9000] w) => (float[] y) { y = Add(x, w) }"), tmp_path / "m.onnx")
    assert len(nnc.load(tmp_path / "m.onnx", constants={"w": array(9000)}).inputs) == 1


def test_a_trusted_model_can_exceed_the_bounds(tmp_path, monkeypatch):
    for base in "_BASE_BYTES", "_BASE_STEPS", "_BASE_FLOPS":
        monkeypatch.setattr(limits, base, 0)
    model = parse("""g (float[1] x) => (float[] y) <int64[2] shape = {200, 200}> {
        square = ConstantOfShape(shape) product = MatMul(square, square) y = Add(x, product) }""")
    monkeypatch.setenv("NNC_NO_LIMITS", "0")
    with pytest.raises(nnc.Error, match="NNC_NO_LIMITS=1"):
        compile_model(model, tmp_path)
    monkeypatch.setenv("NNC_NO_LIMITS", "1")
    assert compile_model(model, tmp_path).outputs[0].shape == (200, 200)


def functions(depth, calls):
    """Each calls the next one several times."""
    head = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    bodies = [" ".join(f"v{n + 1} = local.f{k + 1}(v{n})" for n in range(calls)) for k in range(depth)]
    texts = [f"{head} f{k} (v0) => (v{calls}) {{ {body} }}" for k, body in enumerate([*bodies, f"v{calls} = Neg(v0)"])]
    return parse("g (float[1] x) => (float[] y) { y = local.f0(x) }" + "\n".join(texts))


def test_functions_nest_deeply_but_not_without_bound(tmp_path):
    assert compile_model(functions(47, calls=1), tmp_path).outputs[0].shape == (1,)
    with pytest.raises(nnc.Error, match="nested more than 48 deep"):
        compile_model(functions(2000, calls=1), tmp_path)
    with pytest.raises(nnc.Error, match="expands into more than"):
        compile_model(functions(40, calls=2), tmp_path)


@pytest.mark.parametrize(("depth", "calls", "message"), [(60, 1, "nested more than"), (40, 2, "expands into")])
def test_subgraphs_cannot_multiply_without_bound(tmp_path, few_steps, depth, calls, message):
    writer = Writer()
    for level in range(1, depth + 1):
        writer.graph.outputs = [writer.input(floats(1))]
        for _ in range(calls):
            writer.operator("CALL", writer.graph.outputs, results := [writer.tensor(np.float32)], subgraph=level)
            writer.graph.outputs = results
        writer.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        writer.model.subgraphs.append(writer.graph)
    writer.apply("NEG", floats(1))
    with pytest.raises(nnc.Error, match=message):
        writer.load(tmp_path)


def loop(steps, start="x"):
    return parse(f"""g (float[1] x) => (float[1] y) <int64 steps = {{{steps}}}, float[1] one = {{1}}> {{
        z = Loop(steps, "", {start}) <body = step (int64 i, bool on, float[1] a) => (bool still, float[1] b) {{
            still = Identity(on) b = Sin(a) }}>
        y = Add(x, z) }}""")


def test_a_loop_that_nothing_can_end_is_refused(tmp_path):
    with pytest.raises(nnc.Error, match="runs for more than 2,147,483,647 steps"):
        compile_model(loop(2**63 - 1), tmp_path)


def test_a_long_loop_is_never_run_by_the_compiler(tmp_path, few_steps, caplog):
    assert not compile_model(loop(10**9), tmp_path, target="odroid-xu4").manifest["self_test"]
    assert "no self-test" in caplog.text
    with pytest.raises(nnc.Error, match="expands into more than"):
        compile_model(loop(10**9, start="one"), tmp_path)


@pytest.mark.parametrize(
    ("method", "size", "message"),
    [(zipfile.ZIP_DEFLATED, 2**31, "would unpack into 2,147,"), (zipfile.ZIP_BZIP2, 9, "another method than deflate")],
)
def test_a_zip_bomb_is_not_unpacked(tmp_path, method, size, message):
    with zipfile.ZipFile(tmp_path / "m.nnpackage", "w", method) as archive:
        archive.writestr("metadata/MANIFEST", '{"models": ["m"]}')
        archive.writestr("m", bytes(1000))
        archive.getinfo("m").file_size = size
    with pytest.raises(nnc.Error, match=message):
        nnc.load(tmp_path / "m.nnpackage")
