import pytest

from pagemill.engines.client.server_info import Load
from pagemill.engines.client.throttle import Throttle
from tests.support.scripted_engine_simulation import Simulation

SERVERS = {
    "metrics": {"metrics": True},
    "metrics, whole replies": {"metrics": True, "prefill": 1},
    "streams": {},
    "slow first token": {"prefill": 0.3},
    "whole replies": {"prefill": 1},
}
servers = pytest.mark.parametrize("server", SERVERS.values(), ids=SERVERS)


@servers
@pytest.mark.parametrize("slots", [64, 1000])
def test_a_large_engine_is_filled(server, slots):
    simulation = Simulation(slots, **server).join()
    simulation.run(25)
    busy, queue = simulation.run(60)
    assert busy >= 0.995
    assert queue < 3 * slots


@servers
@pytest.mark.parametrize("slots", [1, 4])
def test_a_small_engine_is_not_buried(server, slots):
    busy, queue = Simulation(slots, **server).join().run(600)
    assert busy >= 0.995
    assert queue <= (32 if server == SERVERS["whole replies"] else 16)


@servers
def test_replies_that_get_longer_are_not_taken_for_a_queue(server):
    simulation = Simulation(64, **server).join()
    simulation.run(60)
    simulation.delay *= 4
    assert simulation.run(300)[0] >= 0.995


@pytest.mark.parametrize(("server", "unevenness"), [("metrics", 1.15), ("streams", 2)])
def test_workers_that_join_late_get_their_share(server, unevenness):
    simulation = Simulation(64, **SERVERS[server])
    for _ in range(4):
        simulation.join().run(60)
    simulation.run(600)
    busy, queue = simulation.run(300)
    shares = [worker.done for worker in simulation.workers]
    assert max(shares) < unevenness * min(shares)
    assert busy >= 0.995
    assert queue < 128


def test_metrics_that_show_nothing_running_are_not_believed():
    throttle = Throttle(None)
    for tick in range(100):
        throttle.measured(Load(0, 0), throttle.limit)
        throttle.observe(tick / 10, tick / 10, throttle.limit, 0, throttle.limit)
    assert throttle.limit <= 8


def test_a_fixed_limit_yields_to_refusals_and_comes_back():
    throttle = Throttle(32)
    throttle.refused(accepted=4)
    assert throttle.limit == 4
    for _ in range(100):
        throttle.answered(0.1, 1.0)
    assert throttle.limit == 32


def test_a_drain_is_not_held_up_by_requests_that_are_stuck():
    throttle = Throttle(None)
    throttle.answered(waited=0.01, streamed=1.0)
    for clock in (0, 1000):
        throttle.observe(1.0, clock, in_flight=30, streaming=20, queued=7)
    assert throttle.limit == 24
    throttle.observe(60.0, 1001, in_flight=24, streaming=20, queued=1)
    assert throttle.limit > 24
