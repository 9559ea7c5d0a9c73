import numpy as np
import pytest

from benchmarks.language.engines import greedy_tokens, perplexity
from benchmarks.language.parts import GREEDY, Bench, greedy, perplexities
from tests.support.examples import exports


class Counter:
    """Gives half its belief to the number of tokens that it has read, among five."""

    def reset(self):
        self.read = 0

    def feed(self, tokens):
        counts = self.read + 1 + np.arange(len(tokens))
        self.read += len(tokens)
        return np.log(np.where(counts[:, None] % 5 == np.arange(5), 4.0, 1.0)) + 1000


def test_perplexity_scores_each_token_by_the_position_before_it():
    assert perplexity(Counter(), np.tile(np.arange(8) % 5, (2, 1)), chunk=3) == pytest.approx(2)
    assert perplexity(Counter(), np.array([[0, 1, 0]]), chunk=3) == pytest.approx(4)


def test_greedy_decoding_feeds_the_prompt_once():
    assert greedy_tokens(Counter(), np.zeros(3), 4) == [3, 4, 0, 1]


@pytest.mark.slow
def test_the_float_export_gives_onnx_runtimes_tokens_with_its_embedding_stored_once(tmp_path):
    _, (*_, size_over_file, equal) = greedy(Bench(exports(), tmp_path))
    assert equal == f"{GREEDY} of {GREEDY}" and float(size_over_file) < 1.05


@pytest.mark.slow
def test_the_int4_export_has_onnx_runtimes_perplexity(tmp_path):
    _, (_, own, theirs, _) = perplexities(Bench(exports(), tmp_path))
    assert float(own) == pytest.approx(float(theirs), rel=0.01) and float(theirs) < 200
