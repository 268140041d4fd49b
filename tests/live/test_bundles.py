"""Bundles on a real hub, applied by the real kubectl."""

import json
import subprocess
from pathlib import Path

import pytest
from builders import as_list, config_map, deployment, policy, secret, thing, using
from clusters import eventually

from moorage.model.core.objects import dig

WEBHOOKS = "ValidatingWebhookConfiguration"


@pytest.fixture
def send(shop, fleet, programs):
    def bundle(text, *args):
        done = fleet.cli.run(
            "bundle", "shop", "-f", "-", "-n", fleet.namespace, "--fleet", fleet.namespace, *args, stdin=text
        )
        assert done.status == 0, done.err
        subprocess.run(
            [programs["kubectl"], "apply", "--server-side", "-f", "-"], input=done.out, text=True, check=True
        )

    return bundle


def listed(*objects):
    return json.dumps(as_list(objects))


def test_a_charts_webhook_and_hooks_reach_the_members_and_do_nothing_on_the_hub(send, shop, fleet, programs):
    chart, name = Path(__file__).parent / "charts/operator", f"{fleet.namespace}-shop"
    fleet.cleanup.callback(shop.api.delete, "ClusterBundle", "shop")
    for api in (fleet.a, fleet.b):
        fleet.cleanup.callback(api.delete, WEBHOOKS, name)
    rules = [{"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["*"]}]
    for api in (fleet.a, fleet.b):
        labels = {"moorage.dev/aggregate-to": "moorage-member"}
        api.create(thing("ClusterRole", name, api="rbac.authorization.k8s.io/v1", labels=labels, rules=rules))
        fleet.cleanup.callback(api.delete, "ClusterRole", name)
        eventually(lambda api=api: rules[0] in api.get("ClusterRole", "moorage-member")["rules"])
    shop.put(policy("Duplicate", fleet.namespace, kind="ClusterPlacementPolicy"))
    send(subprocess.check_output([programs["helm"], "template", "shop", chart, "-n", fleet.namespace], text=True))
    shop.ready("a: 1, b: 1")
    assert [bool(api.get(WEBHOOKS, name)) for api in (shop.api, fleet.a, fleet.b)] == [False, True, True]
    assert [shop.api.names(kind) for kind in ("Deployment", "Job", "Service")] == [[], [], []]
    shop.api.delete("ClusterBundle", "shop")
    eventually(lambda: not any(api.get(WEBHOOKS, name) or api.names("Deployment") for api in (fleet.a, fleet.b)))


def test_megabytes_go_in_parts_and_secret_values_only_into_secrets(send, shop, fleet):
    large = [config_map(f"large-{number}", str(number) * 600_000) for number in range(4)]
    shop.put(policy("Duplicate"))
    send(listed(deployment(pod=using("key", kind="secretRef")), secret(), *large))
    shop.ready("a: 1, b: 1")
    assert dig(fleet.b.get("Secret", "key"), "/data/k") == "aHVudGVyMg=="
    assert fleet.b.get("ConfigMap", "large-3")["data"] == large[3]["data"]
    stored = json.dumps([shop.api.list(kind) for kind in ("Bundle", "Placement", "Event")])
    stored += json.dumps(shop.api.list("ConfigMap", "moorage-system"))
    assert (len(shop.api.names("Bundle")), "hunter2" in stored, "aHVudGVyMg" in stored) == (4, False, False)
    planned = fleet.cli.run("plan", "--hub", "--fleet", fleet.namespace, "-o", "json")
    assert planned.changes == set(), planned.err


def test_a_namespaces_bundle_is_bound_by_its_grant(send, shop, fleet):
    def accepted():
        return next((c for c in dig(shop.api.get("Bundle", "shop"), "/status/conditions") or ()), {})

    shop.put(policy("Duplicate"))
    send(listed(deployment(), thing("Role", "all", api="rbac.authorization.k8s.io/v1", rules=[])))
    eventually(lambda: "OtherKinds" in accepted().get("message", ""))
    assert fleet.a.names("Deployment") == []
    send(listed(deployment(pod={"hostNetwork": True})))
    eventually(lambda: shop.status().get("state") == "NotGranted")
    assert fleet.a.names("Deployment") == []
