import numpy as np
import pytest

from nnc.errors import Error
from nnc.ir import bind_inputs
from tests.support.graphs import tensor

PORTS = [tensor(1, 2, name="image"), tensor(dtype=np.int8, name="count")]


def test_inputs_come_in_order_with_their_exact_types():
    image, count = bind_inputs(PORTS, {"count": 7, "image": [[0.5, 2.0]]})
    assert (image.dtype, image.tolist(), count.dtype, count.item()) == (np.float32, [[0.5, 2]], np.int8, 7)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([np.zeros((1, 2))], "expected 2 input"),
        (np.zeros(2), "as a list or as a dict"),
        ([np.zeros(2), 300], "add the batch axis.*do not fit in int8"),
        ([np.zeros((1, 2), int), 1], "int64, not float32"),
        ({"picture": 0, "count": 1}, "no input 'picture'; input 'image' is missing"),
    ],
)
def test_every_problem_is_named(arrays, message):
    with pytest.raises(Error, match=message):
        bind_inputs(PORTS, arrays)


@pytest.mark.parametrize(
    ("given", "wanted", "advice"),
    [
        ((8, 9), (1, 8, 9, 3), "convert the picture from grey to RGB, add the missing axes"),
        ((1, 8, 9, 4), (1, 8, 9, 3), "convert the picture from RGBA to RGB"),
        ((8, 9, 3), (1, 3, 8, 9), "move its channels first, add the missing axes"),
    ],
)
def test_a_picture_of_another_kind_is_explained(given, wanted, advice):
    with pytest.raises(Error, match=rf"\({advice}\)"):
        bind_inputs([tensor(*wanted, name="image")], [np.zeros(given)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("value", "warns"), [(-1e300, True), (-np.inf, False), (3e38, False)])
def test_a_float_that_overflows_is_named(value, warns, caplog):
    bind_inputs([tensor(name="mask")], [value])
    assert ("input 'mask' has values beyond the range of float32" in caplog.text) == warns
