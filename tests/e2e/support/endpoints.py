"""Holding the `endpoint` label against what a sample's own frames say."""
import json

from support.lspy import lspy, record_enough

SAMPLES = 10_000
SECRET = "s3cr3t"


def record_requests(pid, truth, *arguments):
    """`truth` gives a sample's endpoint by its frames, or None where they do not tell."""
    return record_enough(pid, SAMPLES, *arguments, among=truth, rate=4999)


def check_endpoints(profile, truth):
    def endpoint(sample):
        return sample.labels.get("endpoint")

    wrong = [(endpoint(sample), sample.names) for sample in profile.samples
             if truth(sample) and endpoint(sample) not in (None, truth(sample))]
    assert not wrong, wrong[:3]
    assert profile.count(truth) >= SAMPLES
    assert profile.share(endpoint, truth) >= 0.99


def dump(*arguments):
    (process,) = json.loads(lspy("dump", "--json", *arguments).stdout)
    return process


def label_values(profile, key):
    return {sample.labels[key] for sample in profile.samples if key in sample.labels}
