import numpy as np
import pytest

from nnc.errors import Unsupported
from tests.importers.tflite.writer import Writer, floats, weights


def spectrum_of(writer, x, lengths):
    shape = (*x.array.shape[:-2], lengths[0], lengths[1] // 2 + 1)
    spectrum = writer.tensor(np.complex64, shape)
    writer.operator("RFFT2D", [writer.input(x), writer.constant(lengths)], [spectrum])
    return spectrum


def step(writer, kind, *inputs, result=np.complex64, **options):
    output = writer.tensor(result)
    writer.operator(kind, list(inputs), [output], **options)
    return output


@pytest.mark.parametrize(("shape", "lengths"), [((2, 6, 20), [8, 16]), ((3, 1, 50), [1, 64])])
def test_spectrum_matches_litert(shape, lengths, tmp_path):
    writer = Writer()
    flat = step(writer, "RESHAPE", spectrum_of(writer, floats(*shape), lengths), writer.constant([shape[0], -1]))
    size = lengths[0] * (lengths[1] // 2 + 1)
    filtered = step(writer, "MUL", flat, writer.constant(weights(size) + np.complex64(1j) * weights(size)))
    masked = step(writer, "MUL", filtered, step(writer, "CAST", writer.input(floats(size))))
    writer.graph.outputs += [step(writer, kind, masked, result=np.float32) for kind in ("COMPLEX_ABS", "REAL", "IMAG")]
    for got, want in zip(writer.run(tmp_path), writer.run_litert(), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max(), strict=True)


def test_complex_tensors_stay_inside_the_model(tmp_path):
    writer = Writer()
    writer.graph.outputs.append(spectrum_of(writer, floats(1, 8), [1, 8]))
    with pytest.raises(Unsupported, match="COMPLEX64"):
        writer.load(tmp_path)


def test_an_operator_without_a_complex_meaning_is_refused(tmp_path):
    writer = Writer()
    root = step(writer, "SQRT", spectrum_of(writer, floats(1, 8), [1, 8]))
    writer.graph.outputs.append(step(writer, "REAL", root, result=np.float32))
    with pytest.raises(Unsupported, match=r"SQRT.*on complex tensors"):
        writer.load(tmp_path)
