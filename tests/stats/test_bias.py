from itertools import permutations, product

import numpy as np
import pytest

from profbench_utils.stats.agreement import label_counts
from profbench_utils.stats.bias import bias_test
from profbench_utils.stats.vendors import vendor, weights
from tests.simulation import draw, tidy


def test_p_matches_the_exact_permutation_test():
    arrays = draw(np.random.default_rng(5), 1, 4, 8, favour=2)
    errors = (arrays["verdict"] * 1 - arrays["human"])[0].sum(-1)
    orders = product(permutations(range(3)), repeat=4)
    indices = np.array([np.ptp(np.take_along_axis(errors, np.array(order), 1).sum(0)) for order in orders])
    assert bias_test(label_counts(tidy(arrays)))["bias_p"].item() == pytest.approx(
        (indices >= indices[0]).mean(), abs=0.015
    )


def test_families():
    names = ["openai/o3", "prompted_gpt3.5", "r1-0528", "claudev21", "methodical", "ollama-test"]
    assert list(map(vendor, names)) == ["OpenAI", "OpenAI", "DeepSeek", "Anthropic", None, None]


def test_weights_are_open_closed_or_unknown():
    names = ["Mistral-7B", "phi-4", "GLM-4.6", "OLMo-2", "Nemotron-3", "gpt-oss-20b", "gpt-4o", "mistral-large", "mine"]
    assert list(map(weights, names)) == [*["open"] * 6, "closed", None, None]
