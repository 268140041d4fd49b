"""Required affinity, anti-affinity and hard spread between the pods of different workloads."""

from itertools import permutations

import pytest
from builders import (
    HOST,
    ZONE,
    apart,
    cluster,
    database,
    deployment,
    even,
    group,
    job,
    near,
    on,
    placed,
    plan,
    policy,
    records,
    thing,
    warnings,
    where,
)
from observations import node, pods, seen

ZONES = cluster("a", groups=[group(10, 2, zone, labels={ZONE: zone}) for zone in "xy"])
NODES = [node(f"n{n}", labels={HOST: f"n{n}", ZONE: zone}) for n, zone in enumerate("xxy")]


def residents(count, on, app, namespace="default", **spec):
    metadata = {"labels": {"app": app, "pod-template-hash": "h"}, "namespace": namespace}
    return pods(count, on, owner=f"ReplicaSet/{app}-h", metadata=metadata, **spec)


def beside(*observed, pod, replicas=99):
    return placed(seen("a", *NODES, *observed), policy(), deployment(replicas=replicas, pod=pod))


def with_term(rule, **fields):
    ((terms,),) = (found.values() for found in rule["affinity"].values())
    terms[0] |= fields
    return rule


def nodes_of(*objects):
    return {
        record["spec"]["workload"]["name"]: {
            (entry["name"], name) for entry in record["spec"]["targets"] for name in entry["pods"][0].get("nodes", ())
        }
        for record in records(*objects)
    }


def test_an_affinity_that_nothing_satisfies_places_nothing():
    found = placed(ZONES, policy(), deployment(replicas=2, pod=near("cache")))
    assert (found.state, found.unplaced) == ("Unplaced", 2)
    assert "affinity" in found.reason


@pytest.mark.parametrize(("key", "fits"), [(HOST, 10), (ZONE, 20)])
def test_pods_that_attract_only_each_other_fill_one_domain(key, fits):
    assert placed(ZONES, policy(), deployment(replicas=99, pod=near("web", key))).targets == {"a": fits}


@pytest.mark.parametrize("names", list(permutations(["a", "m", "z"])))
def test_a_chain_of_partners_shares_a_node_whatever_their_names_and_sizes(names):
    first, second, third = names
    chain = [deployment(first), deployment(second, cpu=2, pod=near(first)), deployment(third, cpu=3, pod=near(second))]
    found = nodes_of(ZONES, cluster("b", 10, 3), policy("Single"), *chain)
    assert found[first] == found[second] == found[third] != set()


@pytest.mark.parametrize(("partner", "dependant"), list(permutations("az")))
def test_a_partner_goes_where_its_dependant_may_go(partner, dependant):
    rules = [
        policy("Single", "p", select=[{"name": partner}]),
        policy("Single", "q", select=[{"name": dependant}], targets={"names": ["small"]}),
    ]
    work = [deployment(partner), deployment(dependant, pod=near(partner))]
    assert where(cluster("large", 100), cluster("small", 4), *rules, *work) == {n: {"small": 1} for n in "az"}


@pytest.mark.parametrize(("repels", "other"), list(permutations("az")))
def test_anti_affinity_holds_in_both_directions(repels, other):
    found = nodes_of(ZONES, policy(), deployment(repels, 2, pod=apart(other)), deployment(other, 2))
    assert (len(found[repels]), len(found[other]), found[repels] & found[other]) == (2, 2, set())


def test_a_newcomer_keeps_away_from_a_placed_workload_that_repels_it():
    first = [cluster("a", 10, 1), policy(), deployment("db", pod=apart("web"))]
    assert where(*first, *records(*first), deployment()) == {"db": {"a": 1}, "web": {}}


@pytest.mark.parametrize(
    ("rule", "fits"), [(near("cache"), 9), (near("cache", ZONE), 19), (apart("cache"), 20), (apart("cache", ZONE), 10)]
)
def test_observed_pods_attract_and_repel(rule, fits):
    assert beside(*residents(1, "n0", "cache"), pod=rule).targets == {"a": fits}


def test_an_observed_pods_anti_affinity_keeps_a_plain_workload_away():
    assert beside(*residents(1, "n0", "db", **apart("web", ZONE)), pod={}).targets == {"a": 10}
    assert beside(*residents(1, "n0", "db", "other", **apart("web", ZONE)), pod={}).targets == {"a": 29}


def test_spread_counts_the_pods_of_other_workloads():
    rule = even(ZONE)
    rule["topologySpreadConstraints"][0]["labelSelector"] = {"matchExpressions": [{"key": "app", "operator": "Exists"}]}
    # Zone y holds 10 at most, so zone x may have 11, of which 6 are there.
    assert beside(*residents(6, "n0", "old"), pod=rule).targets == {"a": 15}


@pytest.mark.parametrize(
    ("reach", "fits"),
    [
        ({}, 0),
        ({"namespaces": ["data"]}, 9),
        ({"namespaceSelector": {}}, 9),
        ({"namespaceSelector": {"matchLabels": {"team": "data"}}}, 9),
        ({"namespaceSelector": {"matchLabels": {"team": "web"}}}, 0),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "data"}}}, 9),
    ],
)
def test_a_term_reaches_the_namespaces_that_it_names_or_selects(reach, fits):
    namespace = thing("Namespace", "data", api="v1", labels={"team": "data"})
    found = beside(namespace, *residents(1, "n0", "cache", "data"), pod=with_term(near("cache"), **reach))
    assert 99 - found.unplaced == fits


def test_a_selector_on_namespaces_that_were_not_listed_is_named_as_unchecked():
    rule = with_term(apart("cache"), namespaceSelector={"matchLabels": {"team": "data"}})
    (told,) = warnings(plan(seen("a", *NODES), policy(), deployment(pod=rule)), "Unchecked")
    assert "the labels of namespaces" in told


@pytest.mark.parametrize(("keys", "fits"), [({}, 0), ({"matchLabelKeys": ["pod-template-hash"]}, 3)])
def test_match_label_keys_leave_out_the_pods_of_another_template(keys, fits):
    metadata = {"labels": {"app": "web", "pod-template-hash": "h"}}
    old = [pod for name in ("n0", "n1", "n2") for pod in pods(1, name, metadata=metadata)]
    assert 99 - beside(*old, pod=with_term(apart(), **keys)).unplaced == fits


@pytest.mark.parametrize("label", ["job-name", "batch.kubernetes.io/job-name"])
def test_a_jobs_pods_have_the_labels_that_its_controller_adds(label):
    def state(parallelism):
        work = job(spec={"parallelism": parallelism})
        work["spec"]["template"]["spec"] |= with_term(apart(), labelSelector={"matchLabels": {label: "migrate"}})
        return placed(ZONES, policy(), work).state

    assert (state(4), state(5)) == ("Placed", "Unplaced")


def test_a_rule_about_one_pod_of_a_stateful_set_is_named_as_unchecked():
    rule = with_term(apart(), labelSelector={"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-0"}})
    found = plan(cluster("a", 10, 4), policy(), database(replicas=1), deployment(pod=rule))
    assert ["statefulset.kubernetes.io/pod-name" in told for told in warnings(found, "Unchecked")] == [True]


def test_a_drain_moves_partners_to_the_same_cluster():
    work = [deployment("cache"), deployment("api", 2, pod=near("cache"))]
    stored = records(cluster("a"), on("a"), *work)
    found = where(cluster("a"), cluster("b"), cluster("c"), policy(), *work, *stored, drain=["a"])
    assert found["api"].keys() == found["cache"].keys() != {"a"}
