"""An agent whose hub changes its certificate authority, in the steps that Kubernetes prescribes."""

import base64
from pathlib import Path

import pytest
import yaml
from builders import cluster
from clusters import Api, eventually, run
from hubs import Running

import moorage
from moorage.fleet.pull.names import namespace_of
from moorage.kube.transport import Request
from moorage.model.core.objects import dig
from moorage.sandbox import binaries
from moorage.sandbox.certificates import Authority
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

pytestmark = pytest.mark.slow
NAMESPACE = namespace_of("a")


@pytest.fixture
def own(programs, cli, monkeypatch):
    monkeypatch.setattr(binaries, "programs", lambda version: programs)
    running = Sandbox.up(Path("sandbox"), moorage.load(cluster("a")).targets, Settings())
    monkeypatch.setenv("KUBECONFIG", str(running.kubeconfig))
    yield running
    running.down()


def restart(sandbox):
    for plane in sandbox.description.planes:
        sandbox.stop(plane)
        sandbox.start(plane)


def trust(sandbox, bundle):
    (sandbox.folder / ".keys/ca.crt").write_bytes(bundle)
    for path in sandbox.folder.rglob("kubeconfig"):
        config = yaml.safe_load(path.read_text())
        for entry in config["clusters"]:
            entry["cluster"]["certificate-authority-data"] = base64.b64encode(bundle).decode()
        path.write_text(yaml.safe_dump(config))


def test_it_comes_back_with_neither_its_first_token_nor_its_first_authority(own, cli):
    def start_agent():
        return Running("agent", "member", "--cluster", "a", "--hub-kubeconfig", "a.hub", "--context", "a")

    def holder():
        return dig(hub.get("Lease", "agent", NAMESPACE), "/spec/holderIdentity")

    def kept():
        return base64.b64decode(dig(member.get("Secret", f"{NAMESPACE}.credential"), "/data/credential") or "")

    assert cli.run("install").status == cli.run("join", "a", "--kubeconfig-out", "a.hub").status == 0
    keys, new = own.folder / ".keys", Authority("the next")
    trust(own, (keys / "ca.crt").read_bytes() + new.certificate)
    hub, member = Api(own.kubeconfig, "hub", NAMESPACE), Api(own.kubeconfig, "a", "moorage-system")

    # No token can be made to expire in under ten minutes, so the first is bound to a Secret, and ends with that.
    hub.create({"kind": "Secret", "metadata": {"name": "first"}})
    asked = b'{"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "first"}}}'
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/agent/token"
    config = yaml.safe_load(Path("a.hub").read_text())
    answer = run(hub.client.transport.send(Request("POST", path, body=asked)))
    config["users"][0]["user"]["token"] = yaml.safe_load(answer)["status"]["token"]
    Path("a.hub").write_text(yaml.safe_dump(config))

    controller, agent = Running("controller", "controller", "--probe", "1s"), start_agent()
    try:
        first = eventually(holder)
        hub.delete("Secret", "first")
        restart(own)
        eventually(lambda: new.certificate.splitlines()[2] in kept())
        agent.end()
        pair = new.issue("server")
        (keys / "server.crt").write_bytes(pair.certificate)
        (keys / "server.key").write_bytes(pair.key)
        restart(own)
        agent = start_agent()
        eventually(lambda: holder() != first)
        eventually(lambda: dig(hub.get("Cluster", "a"), "/status/conditions/0/reason") == "Ready")
    finally:
        for program in (controller, agent):
            program.end()
        hub.close()
        member.close()
