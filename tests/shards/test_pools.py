"""StatefulSet pools, pass by pass. Several tests are faults that Knative's scheduler has had."""

import json
import random
from collections import Counter

import pytest
from builders import HOST, NOW, ZONE, cluster, policy, seeds, tenant, thing

from moorage.delivery.copies import Copy, Inventory
from moorage.hub.cache.entries import origin_of
from moorage.hub.loops.cluster_registry import ClusterView
from moorage.hub.scheduling.full_plan import Capture, plan_fleet
from moorage.model.api.placements import Record, RecordSpec
from moorage.model.api.targets import TargetStatus
from moorage.model.core.decoding import decode
from moorage.model.core.objects import Manifest, Origin, Ref, group_of
from moorage.model.core.units import format_time
from moorage.sources.controller_facts import controller_fact
from moorage.sources.facts import pod_fact
from moorage.sources.node_facts import node_fact

OVER_ZONES = [{"topologyKey": ZONE}]
OVER_ALL = [{"topologyKey": key} for key in (ZONE, HOST, "moorage.dev/target")]


def manifest(body):
    metadata = body["metadata"]
    ref = Ref(metadata.get("namespace", ""), metadata["name"], body["kind"], group_of(body["apiVersion"]))
    return Manifest(ref, body, Origin(origin_of(ref)))


def raw(name, **fields):
    return json.dumps({"metadata": {"name": name, "namespace": "kafka"}} | fields).encode()


class Pool:
    """Pod p-N runs on the Nth of `nodes`, whose first letter is its zone. Each pass is a new leader's."""

    def __init__(self, size=1, capacity=4, nodes="x1 y1 z1 x2 y2 z2", autoscale=None, **rules):
        self.size, self.capacity, self.nodes, self.rules = size, capacity, nodes.split(), rules
        self.autoscale = {"max": 20, "compactAfter": "5m"} if autoscale is None else autoscale
        self.now, self.tenants, self.records, self.status, self.copies = int(NOW.timestamp()), {}, {}, {}, {}
        self.pending, self.cordoned, self.lost, self.deaf, self.sizes = {}, set(), set(), set(), [size]
        self.answers = True

    def facts(self):
        nodes, pods = {}, {}
        for name in self.nodes:
            ready = {"type": "Ready", "status": "Unknown" if name in self.lost else "True"}
            nodes["", name] = node_fact(
                raw(
                    name,
                    metadata={"name": name, "labels": {ZONE: name[0]}},
                    spec={"unschedulable": name in self.cordoned},
                    status={"allocatable": {"cpu": "8", "pods": "110"}, "conditions": [ready]},
                )
            )
        for ordinal in range(self.size):
            name, node, status = f"p-{ordinal}", self.nodes[ordinal % len(self.nodes)], {}
            if name in self.pending:
                refusal = {"reason": "Unschedulable", "lastTransitionTime": format_time(self.pending[name])}
                node, status = "", {"conditions": [refusal]}
            pods["kafka", name] = pod_fact(raw(name, spec={"containers": [{}], "nodeName": node}, status=status))
        sets = {("kafka", "p"): controller_fact(raw("p", spec={"replicas": self.size}))}
        return {"Node": nodes, "Pod": pods, "StatefulSet": sets}

    def step(self):
        spec = {"capacity": self.capacity, "statefulSet": {"cluster": "a", "namespace": "kafka", "name": "p"}}
        spec |= {"autoscale": self.autoscale} if self.autoscale else {}
        bodies = [
            cluster("a"),
            thing("ShardPool", "pool", spec, status=self.status),
            policy("Scored", kind="ClusterPlacementPolicy", **self.rules),
            *(tenant(name, replicas, namespace="team") for name, replicas in self.tenants.items()),
        ]
        # As the controller does on seeing that a workload was deleted.
        records = {r: v if r.name in self.tenants else v.with_spec(removed=True) for r, v in self.records.items()}
        seen = {"facts": self.facts(), "served": [("v1", "ConfigMap")], "inventory": Inventory(dict(self.copies))}
        views = {"a": ClusterView(TargetStatus(), **(seen if self.answers else {}))}
        objects = {found.ref: found for found in map(manifest, bodies)}
        full_plan = plan_fleet(Capture(fleet="fleet", now=self.now, objects=objects, records=records, clusters=views))
        assert full_plan.faults == {}
        self.plan, steps = full_plan.sync_plan.decision.plan, full_plan.change_set.steps.get("a", [])
        self.records = {
            r: Record(manifest(b), decode(RecordSpec, b["spec"])) for r, b in full_plan.change_set.records.items()
        }
        self.status = full_plan.shards.statuses[manifest(bodies[1]).ref]
        for step in (step for step in steps if step.ref.name not in self.deaf):
            had = self.totals
            self.write(step)
            assert not (had & Counter(self.tenants)) - self.totals, "a replica that is still wanted was unassigned"
        for _, size in full_plan.shards.sizes.values():
            self.sizes += [size] * (size != self.size)
            self.size = size

    def write(self, step):
        if step.verb == "delete":
            del self.copies[step.ref]
        else:
            body = step.body or step.seen.body
            if not step.body:
                marks = body["metadata"]["annotations"] | {"moorage.dev/retiring": "true"}
                marks = {k: v for k, v in marks.items() if step.verb == "retire" or k != "moorage.dev/retiring"}
                body = body | {"metadata": body["metadata"] | {"annotations": marks}}
            self.copies[step.ref] = Copy(step.ref, body, Origin(""), b"{}")
        assert all(sum(tenants.values()) <= self.capacity for tenants in self.told.values())

    def settle(self, seconds=0, **tenants):
        self.now += seconds
        self.tenants = {name: count for name, count in (self.tenants | tenants).items() if count is not None}
        for _ in range(40):
            before = self.state
            self.step()
            if self.state == before:
                return self
        raise AssertionError(f"it never rests: {self.sizes}")

    @property
    def state(self):
        return self.size, self.status, self.records, dict(self.copies)

    @property
    def told(self):
        return {ref.name: json.loads(copy.body["data"]["assignments.json"]) for ref, copy in self.copies.items()}

    @property
    def totals(self):
        told = sum(map(Counter, self.told.values()), Counter())
        return Counter({name: told[f"team/{name}"] for name in self.tenants})

    def where(self, name):
        return {pod: tenants[f"team/{name}"] for pod, tenants in self.told.items() if f"team/{name}" in tenants}

    def by(self, name, letters):
        """The tenant's replicas in each zone (1) or on each node (2)."""
        counts = Counter()
        for pod, count in self.where(name).items():
            counts[self.nodes[int(pod[2:]) % len(self.nodes)][:letters]] += count
        return counts


def test_tenants_that_arrive_together_do_not_overfill_a_pod():
    pool = Pool(2, autoscale={}).settle(a=3, b=3, c=3, d=1)
    assert [sum(tenants.values()) for tenants in pool.told.values()] == [4, 4]
    assert sum(placement.unplaced for placement in pool.plan.placements) == 2


def test_after_much_churn_empty_pods_are_empty():
    dice, pool = random.Random(1), Pool(3, autoscale={})
    for _ in range(20):
        pool.settle(60, **{dice.choice("abcde"): dice.choice([None, 0, 1, 3, 7])})
    pool.settle(**dict.fromkeys("abcde"))
    assert (pool.records, pool.status["used"]) == ({}, 0)
    assert pool.settle(whole=12).where("whole") == {"p-0": 4, "p-1": 4, "p-2": 4}


def test_a_deleted_tenant_frees_its_slots_for_one_that_waits():
    pool = Pool(autoscale={}).settle(a=4).settle(b=4)
    assert pool.told == {"p-0": {"team/a": 4}}
    assert pool.settle(a=None).told == {"p-0": {"team/b": 4}}


def test_one_pending_pod_stalls_nobody():
    pool = Pool(3)
    pool.pending["p-1"] = pool.now
    pool.settle(a=4, b=2)
    assert pool.told == {"p-0": {"team/a": 2, "team/b": 1}, "p-1": {}, "p-2": {"team/a": 2, "team/b": 1}}
    assert [placement.state for placement in pool.plan.placements] == ["Placed", "Placed"]


def test_a_pending_pod_is_waited_for_and_at_last_passed_over():
    pool = Pool(2)
    pool.pending["p-1"] = pool.now
    assert (pool.settle(a=8).sizes, pool.where("a")) == ([2], {"p-0": 4})
    assert (pool.settle(301).sizes, pool.where("a")) == ([2, 3], {"p-0": 4, "p-2": 4})


@pytest.mark.parametrize("fault", ["cordoned", "lost"])
def test_replicas_do_not_stay_on_a_pod_that_cannot_serve(fault):
    pool = Pool(3).settle(a=6, b=6)
    getattr(pool, fault).add("y1")
    pool.settle()
    assert (pool.sizes, pool.told["p-1"], pool.totals) == ([3, 4], {}, {"a": 6, "b": 6})


def test_replicas_with_nowhere_to_go_stay_and_leave_when_there_is_room():
    pool = Pool(2, autoscale={}).settle(a=4, b=4)
    pool.cordoned.add("y1")
    assert [placement.stranded for placement in pool.settle().plan.placements] == [2, 2]
    assert pool.settle(b=None).told == {"p-0": {"team/a": 4}, "p-1": {}}


def test_four_hundred_tenants_recover_in_one_pass():
    pool = Pool(5, capacity=100, autoscale={}).settle(**{f"t-{n}": 1 for n in range(400)})
    pool.lost.add("x1")
    pool.step()
    assert [len(pool.told[f"p-{n}"]) for n in range(1, 5)] == [100] * 4


def test_growth_goes_straight_to_the_size_needed_and_stops_at_max():
    pool = Pool(autoscale={"max": 6}).settle(a=17)
    assert (pool.sizes, pool.totals) == ([1, 5], {"a": 17})
    assert (pool.settle(a=30).sizes, pool.totals) == ([1, 5, 6], {"a": 24})


def test_a_pool_grows_from_nothing_and_shrinks_to_it():
    pool = Pool(0, autoscale={"min": 0, "max": 3}).settle(a=5)
    assert (pool.sizes, pool.totals) == ([0, 2], {"a": 5})
    assert pool.settle(a=None).settle(300).sizes == [0, 2, 0]
    assert pool.settle(b=1).where("b") == {"p-0": 1}


def test_pods_that_are_slow_to_come_and_new_leaders_do_not_make_it_flap():
    pool = Pool().settle(a=4)
    pool.pending = dict.fromkeys(("p-1", "p-2"), pool.now)
    for _ in range(4):
        pool.settle(60, a=12)
    pool.pending = {}
    for _ in range(4):
        pool.settle(300)
    assert (pool.sizes, pool.totals) == ([1, 3], {"a": 12})


def test_a_hard_spread_over_pods_asks_for_no_more_pods_than_the_replicas_fill():
    hard = [{"topologyKey": "moorage.dev/target", "whenUnsatisfiable": "DoNotSchedule"}]
    pool = Pool(capacity=20, spread=hard).settle(a=30, b=9)
    assert (pool.sizes, pool.totals) == ([1, 2], {"a": 30, "b": 9})


@pytest.mark.parametrize("when", ["ScheduleAnyway", "DoNotSchedule"])
def test_a_pool_grows_far_enough_to_spread_over_zones(when):
    pool = Pool(capacity=20, spread=[{"topologyKey": ZONE, "whenUnsatisfiable": when}]).settle(a=6)
    assert (pool.size, pool.by("a", 1)) == (3, {"x": 2, "y": 2, "z": 2})
    assert pool.settle(600).settle(600).sizes == [1, 3]


def test_a_pool_grows_past_pods_that_share_a_zone():
    pool = Pool(capacity=20, nodes="x1 x2 y1 z1", spread=OVER_ZONES).settle(a=3)
    assert (pool.size, pool.by("a", 1)) == (4, {"x": 1, "y": 1, "z": 1})


def test_a_zone_that_the_pods_never_reach_is_given_up():
    pool = Pool(capacity=20, nodes="x1 x2 x3 x4 x5 y1", spread=OVER_ZONES).settle(a=3)
    assert pool.settle(300).settle(300).sizes == [1, 2, 3, 4]


def test_a_zone_that_comes_back_gets_its_share_again():
    pool = Pool(3, capacity=20, spread=OVER_ZONES).settle(a=6)
    pool.lost = {"z1", "z2"}
    assert pool.settle().by("a", 1) == {"x": 3, "y": 3}
    pool.lost = set()
    assert (pool.settle().by("a", 1), pool.sizes) == ({"x": 2, "y": 2, "z": 2}, [3])


def test_new_pods_move_nobody_who_asks_for_no_spread():
    assert Pool().settle(a=4).settle(b=4).told == {"p-0": {"team/a": 4}, "p-1": {"team/b": 4}}


def test_the_slot_of_a_moving_replica_is_not_given_away_until_it_has_arrived():
    pool = Pool(2, autoscale={}, spread=OVER_ZONES)
    pool.pending["p-1"] = pool.now
    pool.settle(a=4).settle(b=4).pending.clear()
    pool.deaf.add("p-1")
    assert pool.settle().told["p-0"] == {"team/a": 4}
    pool.deaf.clear()
    assert pool.settle().told == {pod: {"team/a": 2, "team/b": 2} for pod in ("p-0", "p-1")}


def test_a_crowd_of_tenants_starts_an_empty_pool():
    pool = Pool(0, autoscale={"min": 0, "max": 3}).settle(a=1, b=1)
    assert pool.told == {"p-0": {"team/a": 1, "team/b": 1}}


def test_a_size_that_the_rules_need_is_kept_though_slots_are_free():
    pool = Pool(capacity=20, preferences=[{"max": 2}]).settle(a=6)
    for _ in range(6):
        pool.settle(300)
    assert (pool.sizes, pool.totals) == ([1, 2, 3], {"a": 6})


def test_a_tenant_that_no_new_pod_would_help_adds_one_for_each_zone_at_most():
    pool = Pool(targets={"names": ["p-0"]}).settle(a=6)
    assert (pool.settle(300).settle(300).sizes, pool.totals) == ([1, 2, 3, 4], {"a": 4})


def test_compaction_waits_and_a_burst_starts_the_wait_anew():
    pool = Pool().settle(a=12).settle(a=3)
    assert pool.settle(299).size == 3
    assert pool.settle(a=12).settle(a=3).settle(299).size == 3
    assert (pool.settle(1).sizes, pool.told) == ([1, 3, 1], {"p-0": {"team/a": 3}})
    assert pool.status == {"shards": 1, "used": 3, "slots": {"p-0": "3/4"}}


def test_compaction_evicts_nothing_until_the_new_pod_has_been_told():
    pool = Pool(2).settle(a=4)
    pool.deaf.add("p-0")
    pool.settle(300)
    assert (pool.size, pool.status["compactingTo"], pool.where("a")) == (2, 1, {"p-0": 2, "p-1": 2})
    pool.deaf.clear()
    assert (pool.settle().size, pool.told) == (1, {"p-0": {"team/a": 4}})


def test_demand_that_returns_calls_a_compaction_off():
    pool = Pool(2).settle(a=4)
    pool.deaf.add("p-0")
    pool.settle(300).deaf.clear()
    assert (pool.settle(b=4).sizes, pool.totals, pool.status.keys()) == (
        [2],
        {"a": 4, "b": 4},
        {"shards", "used", "slots"},
    )


def test_compaction_keeps_a_pod_in_each_zone():
    pool = Pool(6, capacity=20, spread=OVER_ZONES).settle(a=6).settle(300)
    assert (pool.sizes, pool.by("a", 1)) == ([6, 3], {"x": 2, "y": 2, "z": 2})


def test_a_pool_that_somebody_scales_down_places_the_replicas_again():
    pool = Pool(3, autoscale={}).settle(a=6)
    pool.size = 2
    assert pool.settle().told == {"p-0": {"team/a": 3}, "p-1": {"team/a": 3}}


def test_nothing_changes_while_the_cluster_does_not_answer():
    pool = Pool(2).settle(a=6)
    before, pool.answers = pool.told, False
    assert pool.settle(3600).status["trouble"].endswith("kafka/p cannot be read on a")
    pool.answers = True
    assert (pool.settle().told, pool.sizes) == (before, [2])


def test_scale_down_keeps_the_spread_over_zones_nodes_and_pods():
    pool = Pool(12, autoscale={}, spread=OVER_ALL).settle(a=24, other=5)
    for wanted in (23, 19, 12, 11, 7, 6, 4, 3, 1):
        before = Counter(pool.where("a"))
        pods = Counter(pool.settle(a=wanted).where("a"))
        assert (pods.total(), pods - before) == (wanted, {})
        for counts, domains in ((pool.by("a", 1), "xyz"), (pool.by("a", 2), pool.nodes), (pods, pool.told)):
            assert max(counts[d] for d in domains) - min(counts[d] for d in domains) <= 1


@pytest.mark.parametrize(("wanted", "left"), [(7, [1, 2, 4]), (4, [1, 1, 2]), (3, [1, 1, 1]), (1, [1])])
def test_scale_down_takes_from_the_fullest_node(wanted, left):
    pool = Pool(3, capacity=5, nodes="x1 x2 x3", autoscale={}, spread=OVER_ALL).settle(a=8)
    (ref,), pool.copies = pool.records, {}
    pool.records[ref] = pool.records[ref].with_counts({"p-0": 1, "p-1": 2, "p-2": 5})
    assert sorted(pool.settle(a=wanted).where("a").values()) == left


@pytest.mark.parametrize("seed", seeds(6))
def test_any_story_ends_with_everything_assigned_and_at_rest(seed):
    dice = random.Random(seed)
    pool = Pool(spread=dice.choice([[], OVER_ZONES, OVER_ALL]), autoscale={"max": 40})
    for _ in range(10):
        pool.lost = set(dice.sample(pool.nodes, dice.choice([0, 0, 1, 2])))
        pool.settle(dice.choice([1, 300]), **{dice.choice("abcd"): dice.choice([None, 1, 2, 5, 9])})
        assert pool.totals == Counter(pool.tenants)
        assert not any(pool.by(name, 2).keys() & pool.lost for name in pool.tenants)
    sizes = list(pool.settle(300).settle(300).sizes)
    assert pool.settle(300).settle(300).sizes == sizes
