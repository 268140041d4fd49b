import json
from collections import Counter
from contextlib import ExitStack

from builders import HOST, ZONE, apart, deployment, even, policy, tenant, thing
from clusters import eventually

from moorage.model.core.objects import dig

CAPACITY = 4


def test_a_pool_grows_survives_the_loss_of_a_node_and_compacts(shop, fleet):
    member, history = fleet.a, []

    def note(config_maps):
        data = {body["metadata"]["name"]: dig(body, "/data/assignments.json") for body in config_maps}
        history.append({pod: json.loads(text) for pod, text in data.items() if text})

    def totals(told):
        return {path.split("/")[1]: n for path, n in sum(map(Counter, told.values()), Counter()).items()}

    def recorded(name):
        spec = dig(shop.api.get("Placement", f"{name}-tenant"), "/spec") or {}
        return {entry["name"]: entry["replicas"] for entry in (*spec.get("targets", ()), *spec.get("retiring", ()))}

    def told_of(name):
        path = f"{fleet.namespace}/{name}"
        return {pod: tenants[path] for pod, tenants in history[-1].items() if path in tenants}

    def settle(*sizes, without="", **wanted):
        eventually(
            lambda: (
                member.replicas("pool", "StatefulSet") == len(history[-1]) in sizes
                and totals(history[-1]) == wanted
                and not history[-1].get(without)
                and all(recorded(name) == told_of(name) for name in wanted)
            ),
            30,
        )
        return len(history) - 1

    def is_ready_as_recorded(name):
        """The record may yet change: a tenant is spread anew when a slot comes free in a zone that it lacks."""
        return shop.is_ready(", ".join(f"{pod}: {n}" for pod, n in recorded(name).items()), name, kind="tenant")

    def least_since(step, name):
        return min(totals(told).get(name, 0) for told in history[step:])

    def summary():
        status = shop.api.get("ShardPool", "pool")["status"]
        return [status.get(field) for field in ("shards", "used", "slackSince", "compactingTo")]

    def node_of(pod):
        return member.get("Pod", pod)["spec"]["nodeName"]

    def set_ready(node, status):
        member.patch("Node", node, {"status": {"conditions": [{"type": "Ready", "status": status}]}}, "status")

    member.enter()
    apart_in_zones = apart("pool") | even(ZONE, app="pool")
    member.create(deployment("pool", 1, kind="StatefulSet", pod=apart_in_zones, spec={"serviceName": "pool"}))
    pool = {
        "capacity": CAPACITY,
        "statefulSet": {"cluster": "a", "namespace": fleet.namespace, "name": "pool"},
        "autoscale": {"min": 1, "max": 6, "compactAfter": "2s"},
    }
    spread = [{"topologyKey": key} for key in (ZONE, HOST)]
    with ExitStack() as stack:
        stack.enter_context(member.watching("ConfigMap", note))
        shop.put(thing("ShardPool", "pool", pool), policy("Scored", spread=spread), tenant("first", 1))
        start = settle(1, first=1)

        shop.put(tenant("wide", 6), tenant("brief", 8))
        grown = settle(4, first=1, wide=6, brief=8)
        eventually(lambda: is_ready_as_recorded("wide"))

        lost = node_of("pool-1")
        stack.callback(set_ready, lost, "True")
        set_ready(lost, "Unknown")
        # It takes a sixth pod if the scheduler puts neither the fourth nor the fifth in the lost node's zone.
        settle(5, 6, without="pool-1", first=1, wide=6, brief=8)
        assert least_since(grown, "brief") == 8

        set_ready(lost, "True")
        shop.api.delete("Tenant", "brief")
        settle(3, first=1, wide=6)
        eventually(lambda: summary() == [3, 7, None, None], 30)

    assert (least_since(start, "first"), least_since(grown, "wide")) == (1, 6)
    assert max(sum(tenants.values()) for told in history for tenants in told.values()) == CAPACITY
    assert shop.api.names("Placement") == ["first-tenant", "wide-tenant"]
