"""--app does not blame a line that only passes a call on for the libraries below it."""
import pytest

from support.report import pprof, shares

OUTSIDE = "[outside the application]"
GEM = "/var/lib/gems/3.1.0/gems/framework-7.0.0/lib/framework.rb"
FRAMES = {
    "server": ("Server#handle", GEM, 1),
    "library": ("Framework#work", GEM, 2),
    "middleware": ("Audit#call", "/shop/lib/audit.rb", 7),
    "logging": ("Audit#call", "/shop/lib/audit.rb", 8),
    "index": ("OrdersController#index", "/shop/app/orders_controller.rb", 3),
    "block": ("block in OrdersController#index", "/shop/app/orders_controller.rb", 4),
    "show": ("OrdersController#show", "/shop/app/orders_controller.rb", 9),
    "filter": ("Sessions#user", "/shop/app/sessions.rb", 5),
    "model": ("Order#as_json", "/shop/app/order.rb", 2),
    "poller": ("Poller#run", "/shop/lib/poller.rb", 2),
}


@pytest.fixture
def own_shares(save):
    """From (frames from the root, percent, endpoint) triples."""
    def own_shares(samples, *options, column="self"):
        path = save(pprof([([[FRAMES[word]] for word in reversed(f"server {stack}".split())],
                            [percent, percent * 10**7], {"endpoint": endpoint} if endpoint else {})
                           for stack, percent, endpoint in samples]))
        found = shares(column, "--app", *options, path)
        return {name: round(share) for name, share in found.items() if share}
    return own_shares


def test_a_middleware_keeps_only_its_own_work(own_shares):
    samples = [("middleware library", 15, None), ("middleware", 2, None),
               ("logging library", 3, None), ("middleware library index library", 80, None)]
    assert own_shares(samples) == {"OrdersController#index": 80, OUTSIDE: 15, "Audit#call": 5}
    assert own_shares(samples, column="total")["Audit#call"] == 100


def test_a_middleware_of_light_actions_beside_a_background_thread(own_shares):
    samples = [("middleware library", 15, "index"), ("middleware library index", 5, "index"),
               ("middleware library", 15, "show"), ("middleware library show", 5, "show"),
               ("poller library", 60, None)]
    assert own_shares(samples)[OUTSIDE] == 30
    assert own_shares(samples, "--where", "endpoint=show") == {
        OUTSIDE: 75, "OrdersController#show": 25}


@pytest.mark.parametrize("samples, blamed", [
    # A query that yields to the caller's block.
    ([("index library", 10, "index"), ("index library block", 90, "index")],
     "OrdersController#index"),
    # A serializer that calls a model now and then.
    ([("index library", 90, "index"), ("index library model", 10, "index")],
     "OrdersController#index"),
    # One action of several, which renders a template.
    ([("index library", 10, "index"), ("index library model", 50, "index"), ("show", 40, "show")],
     "OrdersController#index"),
    # A filter of several endpoints, whose query has a callback.
    ([("filter library", 10, "index"), ("filter library model", 5, "index"), ("index", 35, "index"),
      ("filter library", 0, "show"), ("filter library model", 5, "show"), ("show", 45, "show")],
     "Sessions#user"),
])
def test_a_line_that_gives_a_library_work_is_blamed_for_it(own_shares, samples, blamed):
    found = own_shares(samples)
    assert found[blamed] == samples[0][1] and OUTSIDE not in found
