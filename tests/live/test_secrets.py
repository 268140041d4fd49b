"""Secrets, tokens and addresses are planted, and hostile text with them. Then all that Moorage shows is searched."""

import html
import json
import re
from copy import deepcopy
from pathlib import Path

import yaml
from builders import deployment, on, override, reservation, shard, thing, using
from callers import account, call, certify, trusting, website
from clusters import eventually
from hubs import Running, kubeconfig_for
from marks import HOSTILE, MARKUP, SECRET, calendar, coded, controls_in, planted_secret, reveals

FORMS = ("table", "json", "yaml", "markdown", "html")


def test_nothing_that_moorage_shows_or_keeps_holds_a_secret(hub, fleet):
    with website() as (url, pages):
        pages[f"/{SECRET}"] = calendar(HOSTILE.encode("ascii", "ignore").decode())
        load = {"endpoint": {"url": f"{url.replace('http', 'https')}/{SECRET}?key={SECRET}", "token": SECRET}}
        gone = reservation(count=0, name="gone", windows=[{"calendar": f"{url}/gone/{SECRET}"}])
        rest = [
            on("a"),
            deployment(pod=using("key", kind="secretRef")),
            shard("s", load=load),
            shard("tokenless", load={"endpoint": {"url": load["endpoint"]["url"]}}),
            planted_secret("feed", stringData={"url": f"{url}/{SECRET}"}, metadata={"name": "feed"}),
            reservation(count=0, windows=[{"urlSecretRef": {"name": "feed", "key": "url"}}]),
        ]
        # A member refuses a change of type, and a Secret that is not what its type says.
        spoilt = {"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": coded(SECRET)}}
        shown = of_commands(fleet, rest, spoilt, gone) | of_the_agent()
        shown |= of_the_controller(hub, [*rest, gone, override({"merge": spoilt}, select=[{"name": "key"}])], url)

    assert reveals(json.dumps(fleet.a.get("Secret", "key")))
    for name in ("plan --live -o html", "/view"):
        assert "&lt;b&gt;" in shown[name], name
    shown |= {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}
    del shown["in.json"], shown["config"], shown["controller"]
    tokens = [token.rpartition(".")[2] for _, token in hub.tokens.values()]
    assert [name for name, text in shown.items() if reveals(text) or any(token in text for token in tokens)] == []
    assert [name for name, text in shown.items() if "yaml" not in name and controls_in(text)] == []
    assert [name for name in ("plan --live -o html", "/view") if MARKUP in shown[name]] == []


def of_commands(fleet, rest, spoilt, gone):
    """Cluster b refuses its token."""
    config = yaml.safe_load(fleet.sandbox.kubeconfig.read_text())
    config["users"].append({"name": "planted", "user": {"token": SECRET}})
    next(context for context in config["contexts"] if context["name"] == "b")["context"]["user"] = "planted"
    Path("config").write_text(yaml.safe_dump(config))
    shown, changed = {}, planted_secret(stringData={"plain": f"{SECRET}2", "more": SECRET})

    def run(command, last, flags=("--kubeconfig", "config")):
        done = fleet.run(command, [*rest, last], *flags)
        shown[command] = done.out + done.err
        return done

    assert "HTTP 404" in run("plan", gone).err
    first = run("apply --yes --timeout 30s", planted_secret(), ["--fleet", fleet.namespace])
    assert first.status == 0, first.err
    plans = {form: run(f"plan --live -o {form}", changed) for form in FORMS}
    assert "(hidden)" in plans["table"].out
    assert "left out for a Secret" in run("apply --yes", planted_secret(**spoilt), []).err
    for command in ("explain Deployment/web", "fit Deployment/web", "drill --lose cluster", "render --out out"):
        assert run(f"{command} --live -o json", changed).json
    for command in ("install --member", "status", "agent --count v1/Secret --publish v1/Namespace/absent"):
        done = fleet.cli.process(*command.split(), "--context", "b", "--kubeconfig", "config")
        assert "Unauthorized" in done.err, command
        shown[f"refused {command}"] = done.out + done.err
    done = fleet.cli.run("snapshot", "-f", "in.json", "--kubeconfig", "config", "--out", "snapshots")
    assert Path("snapshots/a.json").exists()
    return shown | {"snapshot": done.out + done.err}


def of_the_agent():
    """It counts Secrets, the planted one among them."""
    certify("ca", "server", "client")
    flags = "--count v1/Secret --context a --tls-cert server.crt --tls-key server.key --client-ca ca.crt"
    agent = Running("agent", "agent", *flags.split(), "--kubeconfig", "config")
    try:
        answers = [call(agent.port, "GET", path, tls=trusting("client")) for path in ("/count", "/metrics")]
    finally:
        agent.end()
    assert answers[0].json["count"] > 0
    return {"agent": "".join(answer.text for answer in answers)}


def all_pages(port, token):
    pages, paths = {}, {"/view/"}
    while path := next(iter(paths - pages.keys()), None):
        pages[path] = call(port, "GET", path, token=token).text
        paths.update(map(html.unescape, re.findall(r'href="(/view/[^"]*)"', pages[path])))
    return "".join(pages.values())


def of_the_controller(hub, objects, url):
    """Cluster b is reached through a Secret, with the token that it refuses."""
    api, (a, b) = hub.api, deepcopy(hub.fleet.clusters)
    b["spec"]["connection"] = {"secretRef": {"namespace": "moorage-system", "name": hub.namespace}}
    config = {"kubeconfig": kubeconfig_for({"b": (hub.fleet.b, SECRET)})}
    api.create(thing("Secret", hub.namespace, api="v1", namespace="moorage-system", stringData=config))
    hub.put(a, b, planted_secret(), *objects)
    hub.grant("ExistingNamespaces")
    controller = hub.start(more=["--calendar-host", url.removeprefix("http://")])
    viewer = account(api, "viewer", {"placements": ["list"]}, everywhere=True)
    eventually(lambda: "left out for a Secret" in str(hub.status()) + controller.log.read_text(), 20)
    eventually(lambda: "a token is not taken" in str(api.get("Shard", "s").get("status")), 20)
    eventually(lambda: "cannot connect" in str(api.get("Shard", "tokenless").get("status")), 20)
    eventually(lambda: "Unauthorized" in str(api.get("Cluster", "b").get("status")), 20)
    eventually(lambda: "&lt;b&gt;" in all_pages(controller.port, viewer), 20)
    done = hub.fleet.cli.run("status", "--fleet", hub.namespace)
    shown = {"status": done.out + done.err, "/metrics": controller.page("/metrics")}
    shown["/view"] = all_pages(controller.port, viewer)
    shown["a refused caller"] = call(controller.port, "POST", "/v1/place", planted_secret(), token=SECRET).text
    shown["a refused body"] = call(controller.port, "POST", "/v1/place", planted_secret(), token=viewer).text
    shown["records and events"] = json.dumps([api.list("Placement"), api.list("Event"), api.list("Event", "default")])
    statuses = [body.get("status") for kind in ("Cluster", "Shard", "Reservation") for body in api.list(kind)]
    return shown | {"statuses": json.dumps(statuses)}
