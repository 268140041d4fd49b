"""The console on a real hub, in a real Chromium."""

import pytest
from browsers import chromium, console, tab
from builders import container, deployment, policy, thing
from callers import account
from clusters import eventually
from hubs import also_pulling
from playwright.sync_api import expect

from moorage.model.core.objects import dig

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def browser():
    with chromium() as found:
        yield found


@pytest.mark.slow
def test_it_agrees_with_status_through_a_failover_a_refused_policy_a_pause_and_no_leader(shop, fleet, browser):
    def agrees(*words):
        for some in words:
            expect(page.locator("main")).to_contain_text(some)
        eventually(lambda: status().splitlines()[-1] == page.locator("#total").inner_text())

    def status():
        return fleet.cli.process("status", "--fleet", fleet.namespace).out

    shop.put(policy(failover={"after": "8s"}), deployment(replicas=4))
    with console("--fleet", fleet.namespace) as (address, _), tab(browser, address) as page:
        page.goto(address)
        agrees("All is ready.", "1 ready")
        with fleet.broken("b", "stop"):
            expect(page.locator("main")).to_contain_text("1 workload will fail over in")
            agrees("b is lost", "from a: 2, b: 2 to a: 4")
        shop.ready("a: 4")
        agrees("All is ready.", "from a: 2, b: 2 to a: 4")

        shop.put(policy(name="odd", select=[{"name": "other"}], plugins={"score": [{"name": "NoSuchPlugin"}]}))
        agrees("1 object not in effect", "NoSuchPlugin")
        shop.api.delete("PlacementPolicy", "odd")
        switch = thing(
            "ConfigMap", f"moorage-{fleet.namespace}", api="v1", namespace="moorage-system", data={"paused": "true"}
        )
        shop.put(switch)
        agrees("paused")
        assert "paused" in status()
        shop.api.delete("ConfigMap", switch["metadata"]["name"], "moorage-system")
        shop.controllers[-1].end()
        agrees("No controller")


@also_pulling
def test_a_viewer_signs_in_and_steers_a_rollout_with_their_own_rights(shop, fleet, browser):
    def web(tag):
        return deployment(replicas=2, pod={"containers": [container("10m", image=f"example.com/app:{tag}")]})

    def bind(role):
        subjects = [{"kind": "ServiceAccount", "name": "viewer", "namespace": fleet.namespace}]
        bound = {"apiGroup": RBAC, "kind": "ClusterRole", "name": role}
        name = f"{fleet.namespace}-{role}"
        shop.api.create(thing("ClusterRoleBinding", name, api=f"{RBAC}/v1", roleRef=bound, subjects=subjects))

    def sign_in(token):
        page.get_by_label("A token of the hub").fill(token)
        page.keyboard.press("Enter")

    shop.put(policy(rollout={"stages": [{"name": "canary", "names": ["b"]}, {"name": "prod", "approval": True}]}))
    shop.put(web("1"))
    shop.ready("a: 1, b: 1")
    shop.put(web("2"))
    address = f"http://127.0.0.1:{shop.controllers[-1].port}/view"
    with tab(browser, address) as page:
        page.goto(f"{address}/workloads/{fleet.namespace}/Deployment/web")
        sign_in("wrong")
        expect(page.get_by_role("alert")).to_contain_text("token")
        sign_in(account(shop.api, "nobody"))
        expect(page.get_by_role("alert")).to_contain_text("may not list placements")
        token = account(shop.api, "viewer")
        bind("moorage-view")
        eventually(lambda: page.request.get(address, headers={"Authorization": f"Bearer {token}"}).ok)
        sign_in(token)
        expect(page.locator(".why")).to_contain_text("PlacementPolicy")
        approve = page.get_by_role("button", name="Approve revision 2 for prod")
        approve.click()
        expect(page.get_by_role("alert").last).to_contain_text("takes the role moorage-approver")
        assert dig(fleet.a.get("Deployment", "web"), "/spec/template/spec/containers/0/image").endswith(":1")
        bind("moorage-approver")
        page.get_by_role("link", name="Back").click()
        approve.click()
        expect(page.locator("main")).to_contain_text(f"system:serviceaccount:{fleet.namespace}:viewer")
        eventually(lambda: dig(fleet.a.get("Deployment", "web"), "/spec/template/spec/containers/0/image")[-1] == "2")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")
        assert page.context.cookies() == []
