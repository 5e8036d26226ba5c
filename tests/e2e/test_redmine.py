"""A real Rails application under load: Debian's Redmine, served by puma."""
import pytest

from support import redmine
from support.lspy import record_all_of

pytestmark = pytest.mark.full

REQUEST = ("start_thread", "Puma::Request#handle_request", "ActionController::Metal#dispatch")
QUERY = ("SQLite3::Statement#step", "sqlite3_step")


@pytest.fixture(scope="module")
def busy_server():
    with redmine.serve() as server, redmine.load(server):
        yield server


def is_in_a_query(sample):
    return "sqlite3_step" in sample.names and "IssuesController#index" in sample.names


@pytest.mark.parametrize("mode", [(), ("--idle",)], ids=["cpu", "wall"])
def test_stacks_are_whole_and_in_order(busy_server, mode):
    wanted = [is_in_a_query, lambda sample: sample.has(*REQUEST, "IssuesController#show")]
    profile = record_all_of(busy_server.pid, wanted, *mode, samples=2500, rate=999)

    assert profile.share(lambda sample: sample.whole) >= 0.995, profile
    assert profile.share(lambda sample: "[unknown]" in sample.names) < 0.005, profile
    assert profile.share(lambda sample: sample.has(*REQUEST, "IssuesController#index", *QUERY),
                         among=is_in_a_query) == 1, profile
