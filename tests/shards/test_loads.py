"""A shard's load is its report plus the decisions that the report does not yet reflect."""

import random
from collections import Counter

import pytest
from builders import NOW, as_list, policy, record, shard, tenant, warnings

import moorage
from moorage.engine.cycle.planner import decide
from moorage.engine.options import Options
from moorage.hub.scheduling.shard_loads import shard_outcome
from moorage.manifests.placements import records_of
from moorage.model.core.units import format_time

START = int(NOW.timestamp())
SOURCE = {"endpoint": {"url": "https://shard.example"}, "staleAfter": "2m"}


class Leaders:
    """Each plan is a new leader's: it has only the records and the statuses that the one before stored."""

    def __init__(self, capacity=100):
        self.capacity, self.tenants, self.records, self.statuses = capacity, [], [], {}

    def plan(self, second, arriving=0, *, read_at=None, **reports):
        self.tenants += [tenant(f"t-{len(self.tenants) + n}") for n in range(arriving)]
        shards = []
        for name, count in reports.items():
            read = {"reported": count, "time": format_time(START + (read_at or {}).get(name, second))}
            load = self.statuses.get(name, {}).get("load", {}) | read
            shards.append(shard(name, self.capacity, load=SOURCE) | {"status": {"load": load}})
        inputs = moorage.load(as_list([policy("Scored"), *shards, *self.tenants, *self.records]))
        self.decision = decide(inputs, Options(now=START + second))
        self.records = records_of(self.decision)
        self.statuses = {ref.name: status for ref, status in shard_outcome(self.decision, {}, {}).statuses.items()}
        return {name: status["used"] for name, status in self.statuses.items()}

    @property
    def placed(self):
        return Counter(name for placement in self.decision.plan.placements for name in placement.targets)


def test_a_decision_counts_once_before_while_and_after_the_report_catches_up():
    leaders = Leaders()
    assert leaders.plan(0, 6, a=10) == {"a": 16}
    assert [leaders.plan(second, a=report)["a"] for second, report in ((5, 10), (20, 13), (40, 16), (500, 16))] == [
        16
    ] * 4


def test_what_others_add_and_remove_is_followed():
    leaders = Leaders()
    leaders.plan(0, 6, a=10)
    assert leaders.plan(10, a=30) == {"a": 30}
    assert leaders.plan(200, a=12) == {"a": 12}


def test_a_tenant_that_the_report_never_shows_keeps_its_slot():
    leaders = Leaders()
    leaders.plan(0, 6, a=0)
    assert leaders.plan(1000, a=0) == {"a": 6}


def test_without_the_stored_status_the_records_tell_old_decisions_from_new():
    leaders = Leaders()
    leaders.plan(0, 6, a=10)
    leaders.plan(300, 2, a=16)
    assert Counter(r["spec"]["targets"][0]["since"] for r in leaders.records) == {
        format_time(START): 6,
        format_time(START + 300): 2,
    }
    leaders.statuses = {}
    assert leaders.plan(310, a=16) == {"a": 18}


def test_a_record_without_a_time_is_in_the_report():
    leaders = Leaders()
    leaders.tenants, leaders.records = [tenant()], [record(tenant(), {"a": 1})]
    assert leaders.plan(0, a=5) == {"a": 5}


def test_a_report_above_the_capacity_closes_a_shard_and_moves_nobody():
    leaders = Leaders(capacity=10)
    leaders.plan(0, 4, a=0, b=0)
    leaders.plan(10, 3, a=50, b=2)
    assert leaders.placed == {"a": 2, "b": 5}


@pytest.mark.parametrize(("report", "doubt"), [(None, "it has not been read"), (0, "its last report is over 2m old")])
def test_a_shard_of_unknown_load_is_the_last_resort(report, doubt):
    leaders = Leaders(capacity=10)
    leaders.plan(121, 3, a=report, b=8, read_at={"a": 0})
    assert leaders.placed == {"a": 1, "b": 2}
    assert leaders.statuses["a"]["load"]["doubt"] == doubt
    assert warnings(leaders.decision.plan, "UnknownLoad") == [
        f"a is chosen only when no other shard can be, since {doubt}"
    ]


@pytest.mark.parametrize("seed", range(3))
def test_bursts_under_lagging_reports_are_counted_exactly_and_end_level(seed):
    dice, leaders = random.Random(seed), Leaders()
    others = Counter({name: dice.randint(1, 15) for name in "abcd"})
    history = [(-60, others)]
    for second in range(0, 300, 15):
        reports = next(loads for moment, loads in reversed(history) if moment <= second - 30)
        used = leaders.plan(second, dice.randint(1, 12), **reports)
        history.append((second, others + leaders.placed))
        assert used == history[-1][1]
    assert max(used.values()) - min(used.values()) <= 1
