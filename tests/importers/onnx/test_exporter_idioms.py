"""What exporters write for static code with operators whose shapes could vary."""

import numpy as np
import pytest

from nnc.errors import Unsupported
from tests.support.onnx_models import assert_matches_onnx_runtime, floats, interpret, load, parse, single_node

STORED = "<int64 zero = {0}, int64 one = {1}, int64 three = {3}, int64 back = {-2}, int64[1] flat = {-1}>"


def position(body):
    """`at` and `end` lie 3 apart, and each has passed through a list, as PyTorch's do."""
    return parse(f"""g (float[8, 2] x, int64[2] p) => (y) {STORED} {{
        first = Gather(p, one)  again = Gather(p, one)  sum = Add(again, three)  other = Gather(p, zero)
        starts = Reshape(first, flat)  ends = Reshape(sum, flat)  at = Gather(starts, zero)  end = Gather(ends, zero)
        {body} }}""")


@pytest.mark.parametrize(
    "body",
    [
        "a = Reshape(at, flat)  b = Reshape(end, flat)  y = Slice(x, a, b)",
        "r = Range(at, end, one)  y = Gather(x, r)",
        "y = Range(end, at, back)",
        "y = Range(end, at, one)",
    ],
)
def test_positions_that_move_together(body, tmp_path):
    assert_matches_onnx_runtime(position(body), {"x": floats(8, 2), "p": np.int64([1, 4])}, tmp_path)


def test_positions_that_move_apart_need_a_bound(tmp_path):
    with pytest.raises(Unsupported, match="nothing bounds it"):
        load(position("y = Range(other, end, one)"), tmp_path)


def masked(mask_shape, value="float v = {7}", scatter=""):
    return parse(f"""g (float[3, 3] x, bool{list(mask_shape)} m) => (y) <{value}, int64[1] flat = {{-1}}> {{
        found = NonZero(m)  places = Transpose <perm = [1, 0]> (found)
        ones = Cast <to = 7> (m)  list = Reshape(ones, flat)  count = ReduceSum(list)
        many = Expand(v, count)  updates = Reshape(many, flat)  y = ScatterND {scatter} (x, places, updates) }}""")


def test_assignment_through_a_mask(tmp_path):
    x = floats(3, 3)
    assert_matches_onnx_runtime(masked((3, 3)), {"x": x, "m": x > 0}, tmp_path)


def test_a_mask_of_fewer_axes_picks_rows(tmp_path):
    model = parse("""g (float[2, 2] x, bool[2] m) => (y) <float v = {7}, int64[1] row = {2}> {
        found = NonZero(m)  places = Transpose(found)  count = Shape <end = 1> (places)
        shape = Concat <axis = 0> (count, row)  updates = Expand(v, shape)  y = ScatterND(x, places, updates) }""")
    (y,) = interpret(model, {"x": np.zeros((2, 2), np.float32), "m": np.array([False, True])}, tmp_path)
    assert y.tolist() == [[0, 0], [7, 7]]


@pytest.mark.parametrize("options", [{"value": "float[2] v = {7, 8}"}, {"scatter": '<reduction = "add">'}])
def test_other_scatters_to_a_mask(options, tmp_path):
    feed = {"x": floats(3, 3), "m": np.isin(np.arange(9).reshape(3, 3), [1, 6])}
    assert_matches_onnx_runtime(masked((3, 3), **options), feed, tmp_path)


def test_a_fill_through_a_mask_that_covers_only_a_part_is_refused(tmp_path):
    with pytest.raises(Unsupported):
        load(masked((3, 1)), tmp_path)


def test_determinants_that_need_pivots(tmp_path):
    x = np.stack([floats(4, 4), np.eye(4)[[1, 2, 3, 0]], np.ones((4, 4)), np.zeros((4, 4))], dtype=np.float32)
    assert_matches_onnx_runtime(*single_node("Det", x), tmp_path)
