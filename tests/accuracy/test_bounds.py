"""The bound passes a fair sampler, and fails one that breaks the claim."""
import random

import pytest

from bounds import assert_share, samples_for


@pytest.mark.parametrize("claim, truth", [(0.03, 0.7), (0.05, 0.5), (0.05, 0.1)])
def test_chance_passes_and_an_error_beyond_the_claim_fails(claim, truth):
    generator, samples = random.Random(1), samples_for(claim, truth)
    for _ in range(100):
        drawn = sum(generator.random() < truth for _ in range(samples)) / samples
        assert abs(drawn - truth) < claim
    assert_share(drawn, truth, samples=samples, claim=claim)
    with pytest.raises(AssertionError, match="for a true"):
        assert_share(truth + 1.001 * claim, truth, samples=samples, claim=claim)
    with pytest.raises(AssertionError, match="cannot test"):
        assert_share(truth, truth, samples=samples - 1, claim=claim)
