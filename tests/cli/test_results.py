import numpy as np
import pytest

import nnc
from nnc.cli.results import read_labels, say_outputs
from nnc.ir import placeholder

SCORES = [placeholder("scores", (1, 3, 1, 1))]


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea lion\nélan",
        "\ufeffcat\r\n\r\nsea lion \r\nélan\r\n\r\n",
        "2: élan\n0  cat\n1,sea lion\n",
        "background\ncat\nsea lion\nélan",
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels", SCORES) == ["cat", "sea lion", "élan"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\nb\nc\nd", "has 4 labels"), (b"a\nb", "add a first line"), (b"\xe9", "UTF-8")],
)
def test_labels_that_would_mislead_are_refused(tmp_path, content, message):
    (tmp_path / "labels").write_bytes(content)
    with pytest.raises(nnc.Error, match=message):
        read_labels(tmp_path / "labels", SCORES)


def test_the_highest_scores_come_first(capsys):
    say_outputs(SCORES, [np.uint8([0, 200, 9]).reshape(1, 3, 1, 1)], ["a", "b", "c"], top_k=2)
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:]] == [["1", "200", "b"], ["2", "9", "c"]]
