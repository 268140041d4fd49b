"""The manual's three examples, made small enough for the sandbox, and what only a real cluster shows."""

import time
from copy import deepcopy
from pathlib import Path

import pytest
from builders import bare_pod, claiming, deployment, on, policy, reservation, thing
from clusters import eventually
from hubs import also_pulling, token_of

from moorage.model.core.objects import dig
from moorage.model.core.units import format_time
from moorage.sources.yaml_reader import read_documents

EXAMPLES = Path(__file__).parents[2] / "examples"
RESERVED = "moorage-reserved"
ELASTIC = {"nodeSelector": {"pool": "elastic"}, "tolerations": [{"key": "elastic"}]}


def example(file, kind=None, **spec):
    found = [body for body in read_documents((EXAMPLES / file).read_text()) if kind in (None, body["kind"])]
    for body in found:
        body["metadata"].pop("namespace", None)
        body.get("spec", {}).update(spec)
    return found


def window(start, end):
    return [{"start": format_time(int(time.time()) + start), "end": format_time(int(time.time()) + end)}]


def elastic_nodes(fleet):
    return fleet.b.names("Node", labels="pool=elastic")


def status(hub, name):
    found = hub.api.get("Reservation", name).get("status", {})
    return found | {condition["type"]: condition["reason"] for condition in found.get("conditions", ())}


@also_pulling
def test_a_workshop_is_warm_on_time_buys_nothing_more_and_ends_without_the_controller(shop, fleet):
    eventually(lambda: not elastic_nodes(fleet))
    shop.grant("Tolerations")
    fleet.b.enter()
    unit = {"requests": {"cpu": "1", "memory": "2Gi"}}
    (booked,) = example(
        "workshop/workshop.yaml", count=8, unit=unit, windows=window(63, 600), leadTime="60s", **ELASTIC
    )
    shop.put(booked)
    eventually(lambda: status(shop, "workshop").get("Ready") == "Warm")
    assert (len(elastic_nodes(fleet)), status(shop, "workshop")["warm"]) == (2, 8)
    pullers = fleet.b.ready(RESERVED, labels="moorage.dev/component=pull")
    assert sorted(pod["spec"]["nodeName"] for pod in pullers) == elastic_nodes(fleet)

    most = []
    with fleet.b.watching("Node", lambda nodes: most.append(len(nodes))):
        fleet.b.create(*(bare_pod(f"user-{n}", labels={"component": "singleuser-server"}, **ELASTIC) for n in range(5)))
        eventually(
            lambda: (
                [status(shop, "workshop").get(key) for key in ("claimed", "held", "warm", "Ready")] == [5, 3, 3, "Warm"]
            )
        )
        assert (len(fleet.b.ready()), shop.controllers[0].metric("reserved_units")) == (5, 11)
        assert ("AtRisk", "workshop") not in shop.events()
        shop.api.patch("Reservation", "workshop", {"spec": {"windows": window(-1, 8)}})
        eventually(lambda: fleet.b.list("Job", RESERVED)[0]["spec"]["activeDeadlineSeconds"] < 200)
        shop.controllers[0].end()
        assert fleet.b.ready(RESERVED)
        eventually(lambda: not fleet.b.list("Job", RESERVED))
        eventually(lambda: not fleet.b.pods(RESERVED))
    assert (max(most), len(fleet.b.ready())) == (most[0], 5)


def test_units_that_a_stranger_takes_are_reported_lost(shop, fleet):
    shop.put(reservation(count=3, cpu=30, targets={"names": ["b"]}))
    eventually(lambda: status(shop, "r").get("Ready") == "Warm")
    fleet.b.enter()
    fleet.b.create(bare_pod("stranger", 20))
    eventually(lambda: ("AtRisk", "r") in shop.events() and status(shop, "r")["AtRisk"] == "Short")
    fleet.b.delete("Pod", "stranger")
    eventually(lambda: status(shop, "r")["AtRisk"] == "OnTime" and status(shop, "r")["warm"] == 3)
    shop.api.delete("Reservation", "r")
    eventually(lambda: not (fleet.b.pods(RESERVED) or shop.api.names("Placement")))


def test_a_floor_holds_its_nodes_whatever_runs_on_them(fleet):
    eventually(lambda: not elastic_nodes(fleet))
    objects = [reservation("Nodes", 3, **ELASTIC), on("b"), deployment(replicas=12, pod=ELASTIC)]
    fleet.apply(objects[:1])
    assert len(elastic_nodes(fleet)) == 3
    fleet.apply(objects)
    assert (len(elastic_nodes(fleet)), len(fleet.b.ready(RESERVED))) == (3, 3)
    fleet.apply(objects)
    assert fleet.writes == []


@pytest.mark.slow
def test_a_customer_takes_a_warm_instance_and_the_headroom_refills(hub, fleet):
    customer = f"{fleet.namespace}-acme"
    clusters = deepcopy(fleet.clusters)
    clusters[1]["metadata"]["labels"] = {"topology.kubernetes.io/region": "eu"}
    hub.put(*clusters, *example("kafka/instance.yaml"), *example("kafka/reserve.yaml", "Reservation"))
    hub.put(*example("kafka/reserve.yaml", "ClusterPlacementPolicy", claim=f"{fleet.namespace}/standard"))
    hub.grant()
    hub.start()
    eventually(lambda: status(hub, "standard").get("Ready") == "Warm")
    assert (len(fleet.b.ready(RESERVED)), fleet.a.pods(RESERVED)) == (14, [])

    hub.api.create(
        thing("Namespace", customer, api="v1", labels={"moorage.dev/fleet": fleet.namespace, "plan": "standard"})
    )
    for body in example("kafka/acme.yaml")[1:]:
        body["metadata"]["namespace"] = customer
        fleet.cleanup.callback(fleet.b.delete, body["kind"], body["metadata"]["name"], customer)
        hub.put(body)
    hub.ready("b: 3", "broker", kind="statefulset", namespace=customer)
    eventually(lambda: [status(hub, "standard").get(key) for key in ("claimed", "warm", "Ready")] == [1, 2, "Warm"])


def test_a_reserved_workload_becomes_real_in_place(shop, fleet):
    shop.put(policy("Single"), deployment(replicas=2, annotations={"moorage.dev/reserved": "true"}))
    shop.ready("a: 2")
    assert (shop.status()["state"], len(fleet.a.ready(RESERVED)), fleet.a.names("Deployment")) == ("Reserved", 2, [])
    shop.api.patch("Deployment", "web", {"metadata": {"annotations": None}})
    eventually(lambda: len(fleet.a.ready()) == 2 and not fleet.a.pods(RESERVED))


def test_no_rollout_takes_a_launchs_room_and_the_launch_does(fleet):
    unit = {"requests": {"cpu": "30"}}
    objects = [policy(), *example("launch/booking.yaml", count=8, unit=unit, windows=window(86_400, 90_000))]
    fleet.apply(objects)
    assert fleet.writes == []
    objects.append(deployment("rollout", 4, 30))
    assert fleet.apply(objects, status=3).json["placements"][0]["unplaced"] == 3
    fleet.apply([*objects, deployment("launch", 8, 30, **claiming("launch"))], status=3)
    assert sum(len(api.ready(labels="app=launch")) for api in (fleet.a, fleet.b)) == 8


def test_reserved_pods_leave_a_drained_cluster_once_they_are_warm_elsewhere(fleet):
    def objects(**spec):
        return [reservation(count=2, windows=window(0, 900), preferences=[{"names": ["b"], "tier": 1}], **spec)]

    assert "NeedsController" in fleet.apply(objects()).codes
    fleet.apply(objects(schedulerName="absent"), "--drain", "a", "--timeout", "2s", status=1)
    assert len(fleet.a.ready(RESERVED)) == 2
    steady = objects()
    fleet.apply(steady, "--drain", "a")
    assert (fleet.a.names("Deployment", RESERVED), len(fleet.b.ready(RESERVED))) == ([], 2)
    fleet.apply(steady)
    assert fleet.writes == []


def test_the_dense_scheduler_fills_node_after_node(fleet):
    fleet.apply([reservation(count=8, cpu=4, schedulerName="moorage-dense", targets={"names": ["a"]})])
    assert len({pod["spec"]["nodeName"] for pod in fleet.a.ready(RESERVED)}) == 1


@pytest.mark.slow
def test_without_clusters_the_controller_reserves_on_its_own_with_its_own_rights(hub, fleet):
    """Here the member b is the hub, as a single cluster is."""
    assert fleet.cli.run("install", "--context", "b", "--image", "simulated").status == 0
    fleet.b.delete("Deployment", "moorage", "moorage-system")
    labels = {"moorage.dev/fleet": fleet.namespace, "moorage.dev/inert": "false"}
    fleet.b.create(thing("Namespace", fleet.namespace, api="v1", labels=labels))
    fleet.b.create(thing("Grant", fleet.namespace, {"namespaces": [fleet.namespace]}, labels=labels))
    fleet.b.enter()
    eventually(lambda: fleet.b.get("ClusterRole", "moorage").get("rules"))
    hub.tokens["hub"] = fleet.b, token_of(fleet.b, "moorage")
    claimants = {"podSelector": {"matchLabels": {"user": "yes"}}}
    fleet.b.create(
        reservation("Booking", 3, windows=window(0, 900), claimants=claimants), bare_pod("u", labels={"user": "yes"})
    )
    hub.start(["hub"])
    eventually(
        lambda: (
            [dig(fleet.b.get("Reservation", "r"), f"/status/{key}") for key in ("where", "warm", "claimed")]
            == ["local: 2", 2, 1]
        )
    )
    hub.controllers[0].end()
