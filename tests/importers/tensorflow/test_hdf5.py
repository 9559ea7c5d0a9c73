import pytest

import nnc
from nnc.importers.tensorflow.keras_loading import require_readable
from tests.support.environment import package


@pytest.mark.slow
def test_a_file_on_which_the_library_would_loop_is_refused(tmp_path):
    with package("h5py", "h5py").File(path := tmp_path / "model.h5", "w") as file:
        file.attrs["model_config"] = "{}"
    require_readable(path, ".h5")
    content = bytearray(path.read_bytes())
    first_object = content.index(b"GCOL") + 16  # In the heap of strings. With the size 0, it is its own successor.
    content[first_object : first_object + 16] = bytes(16)
    path.write_bytes(content)
    with pytest.raises(nnc.Error, match="crashes or hangs"):
        require_readable(path, ".h5")
