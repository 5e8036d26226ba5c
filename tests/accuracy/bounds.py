"""How far a measured share may lie from the truth.

A share of n samples is off by a bias, which more samples do not remove, and by chance, which
shrinks with the root of n.  A test names the docs' `claim`, such as 0.03 for "within three points".
Its bound is the bias plus four standard errors, and must not exceed the claim: a test with too few
samples fails, and says how many it needs.
"""
import math

# Chance exceeds four standard errors once in 16,000 runs.
STANDARD_ERRORS = 4
# The part of a claim that is allowed for bias, unless the docs state one.
BIAS_PART = 1 / 3


def _bias(claim, bias):
    return BIAS_PART * claim if bias is None else bias


def samples_for(claim, truth=0.5, bias=None):
    """How many samples bring the bound within the claim.  A share of one half needs the most."""
    return math.ceil(truth * (1 - truth) * (STANDARD_ERRORS / (claim - _bias(claim, bias))) ** 2)


def seconds_for(claim, rate, truth=0.5):
    """How long a program must run to give those samples.  Not every tick gives one."""
    return math.ceil(1.25 * samples_for(claim, truth) / rate)


def assert_share(measured, truth, *, samples, claim, bias=None):
    """`samples` counts the stacks that were read for the share's denominator."""
    needed = samples_for(claim, truth, bias)
    assert samples >= needed, f"{samples} samples cannot test a claim of {claim}; it takes {needed}"
    bound = _bias(claim, bias) + STANDARD_ERRORS * math.sqrt(truth * (1 - truth) / samples)
    verdict = f"{measured:.2%} for a true {truth:.2%}, bound {bound:.2%}, {samples} samples"
    print(verdict)
    assert abs(measured - truth) <= bound, verdict


def assert_time_share(profile, test, truth, *, claim, among=lambda sample: True, bias=None):
    """The samples that pass `test` have that share of the time of those that pass `among`."""
    assert_share(profile.time_share(test, among), truth, samples=profile.count(among), claim=claim,
                 bias=bias)
