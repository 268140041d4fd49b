"""Controllers on the sandbox's hub, as processes with exactly their accounts' rights."""

import base64
import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml
from builders import thing
from clusters import Api, eventually

from moorage.model.core.objects import dig

HOME = "moorage-system"


def kubeconfig_for(tokens):
    """From each context's name to its cluster and a token."""
    config = {"current-context": next(iter(tokens)), "clusters": [], "users": [], "contexts": []}
    for name, (api, token) in tokens.items():
        server = {
            "server": api.access.server.server,
            "certificate-authority-data": api.access.server.certificate_authority_data,
        }
        config["clusters"].append({"name": name, "cluster": server})
        config["users"].append({"name": name, "user": {"token": token}})
        config["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    return yaml.safe_dump(config)


def token_of(api, account, namespace=HOME):
    metadata = {"namespace": namespace, "annotations": {"kubernetes.io/service-account.name": account}}
    if not api.get("Secret", account, namespace):
        api.create(thing("Secret", account, api="v1", type="kubernetes.io/service-account-token", **metadata))
    return base64.b64decode(eventually(lambda: dig(api.get("Secret", account, namespace), "/data/token"))).decode()


def install(sandbox, programs):
    """The hub with the real helm, and the members with `install --member`. Gives each one's token."""
    config, chart = ["--kubeconfig", sandbox.kubeconfig], Path(__file__).parents[1] / "chart"
    helm = [programs["helm"], "install", "moorage", chart, "--namespace", "moorage-system", "--create-namespace"]
    subprocess.run([*helm, *config], check=True)
    found = {}
    for name, account in (("hub", "moorage"), ("a", "moorage-member"), ("b", "moorage-member")):
        if name != "hub":
            subprocess.run(
                [sys.executable, "-m", "moorage", "install", "--member", "--context", name, *config], check=True
            )
        api = Api(sandbox.kubeconfig, name)
        eventually(lambda api=api, account=account: api.get("ClusterRole", account).get("rules"))
        found[name] = token_of(api, account)
        api.close()
    return found


class Running:
    def __init__(self, name, *args, program=(sys.executable, "-m", "moorage")):
        self.log = Path(f"{name}.log")
        listening = () if args[0] == "member" else ("--listen", "127.0.0.1:0")
        with self.log.open("w") as log:
            self.process = subprocess.Popen([*program, *map(str, args), *listening], stderr=log)

    @property
    def port(self):
        return int(eventually(lambda: re.search(r'"port": (\d+)', self.log.read_text()))[1])

    def page(self, path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{self.port}{path}"
        ) as answer:
            return answer.read().decode()

    def metric(self, name):
        return sum(
            map(float, re.findall(rf"^moorage_{re.escape(name)}\S* (\S+)$", self.page("/metrics"), re.MULTILINE))
        )

    def end(self):
        self.process.kill()
        self.process.wait()


class Hub:
    def __init__(self, fleet, tokens):
        self.fleet, self.api, self.namespace, self.controllers = fleet, fleet.hub, fleet.namespace, []
        self.tokens = {"hub": (fleet.hub, tokens["hub"]), "a": (fleet.a, tokens["a"]), "b": (fleet.b, tokens["b"])}
        self.runs_controllers = fleet.sandbox.description.settings.hub_controllers
        self.agents = []
        self.add_namespace(self.namespace)

    def add_namespace(self, name):
        self.api.create(thing("Namespace", name, api="v1", labels={"moorage.dev/fleet": self.namespace}))

    def start(self, contexts=("hub", "a", "b"), more=()):
        Path("controller").write_text(kubeconfig_for({name: self.tokens[name] for name in contexts}))
        flags = (
            "--kubeconfig",
            "controller",
            "--fleet",
            self.namespace,
            "--lease",
            "4s",
            "--probe",
            "1s",
            "--log-level",
            "debug",
        )
        self.controllers.append(Running(f"controller-{len(self.controllers)}", "controller", *flags, *more))
        return self.controllers[-1]

    def join(self, name):
        """Gives its agent, which has no more rights on the member than `join` would give it."""
        flags = ("--hub-context", "hub", "--fleet", self.namespace, "--kubeconfig-out", f"{name}.hub")
        # The namespace of an earlier test's Cluster may still be on its way out.
        eventually(lambda: self.fleet.cli.run("join", name, *flags).status == 0, 180)
        self.fleet.cleanup.callback(self.api.delete, "Cluster", name)
        return self.start_agent(name)

    def start_agent(self, name):
        Path(f"{name}.own").write_text(kubeconfig_for({name: self.tokens[name]}))
        flags = ("--cluster", name, "--hub-kubeconfig", f"{name}.hub", "--kubeconfig", f"{name}.own")
        self.agents.append(Running(f"agent-{len(self.agents)}", "member", *flags))
        return self.agents[-1]

    def health(self, name):
        return dig(self.api.get("Cluster", name), "/status/conditions/0") or {}

    def put(self, *bodies):
        for body in bodies:
            kind, name = body["kind"], body["metadata"]["name"]
            if not self.api.resource(kind).namespaced:
                body["metadata"].setdefault("labels", {})["moorage.dev/fleet"] = self.namespace
                self.fleet.cleanup.callback(self.api.delete, kind, name)
            if old := self.api.get(kind, name, body["metadata"].get("namespace")):
                if dig(old, "/spec/connection/pull"):
                    body["spec"].setdefault("connection", {"pull": True})
                dropped = {"spec": dict.fromkeys(old["spec"])} if body["apiVersion"].startswith("moorage") else {}
                patch = body | ({"spec": dropped["spec"] | body["spec"]} if dropped else {})
                self.api.patch(kind, name, patch, namespace=body["metadata"].get("namespace"))
            else:
                self.api.create(body)

    def grant(self, *allow, namespaces=(), **spec):
        self.put(
            thing("Grant", self.namespace, {"namespaces": [self.namespace, *namespaces], "allow": list(allow), **spec})
        )

    def status(self, name="web", kind="deployment", namespace=None):
        return dig(self.api.get("Placement", f"{name}-{kind}", namespace), "/status") or {}

    def is_ready(self, where, name="web", **naming):
        status = self.status(name, **naming)
        return status.get("where") == where and status["conditions"][1]["status"] == "True"

    def ready(self, where, name="web", **naming):
        eventually(lambda: self.is_ready(where, name, **naming))

    def events(self):
        return {(event["reason"], event["involvedObject"]["name"]) for event in self.api.list("Event")}

    def close(self):
        programs = [*self.controllers, *self.agents]
        for program in programs:
            program.end()
        lines = [line for program in programs for line in program.log.read_text().splitlines()]
        print(*lines, sep="\n")
        assert [line for line in map(json.loads, lines) if "trace" in line] == []
        assert not re.search("hunter2|aHVudGVyMg|eyJhbG", "".join(lines))


# Runs a test of `shop` once more, among the slow ones, with both members pulling.
also_pulling = pytest.mark.parametrize(
    "shop", [pytest.param("", id="pushed"), pytest.param("ab", id="pulling", marks=pytest.mark.slow)], indirect=True
)
