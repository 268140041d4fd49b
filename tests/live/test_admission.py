"""What a cluster adds to pods, as a dry run shows it."""

import base64
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from builders import bare_pod, container, deployment, policy, thing
from callers import certify
from clusters import eventually

WEBHOOKS = "MutatingWebhookConfiguration"


class Injector(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(review["request"])
        patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": container(16, "proxy")}])
        response = {"uid": review["request"]["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(patch.encode()).decode()
        body = json.dumps(review | {"request": None, "response": response}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def reviews(fleet):
    """In the test's namespace on cluster a, each pod gets a sidecar that takes half a node."""
    api, authority = fleet.a, certify("ca", "server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.crt", "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Injector) as server:
        server.socket, server.requests = context.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        calling = {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": base64.b64encode(authority).decode()}
        hook = {"name": "mesh.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
        hook["rules"] = [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}]
        hook["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
        hooks = [hook | {"clientConfig": calling}]
        api.create(thing("Namespace", api.namespace, api="v1"))
        api.create(thing(WEBHOOKS, api.namespace, api="admissionregistration.k8s.io/v1", webhooks=hooks))
        eventually(lambda: api.get("ServiceAccount", "default"))

        def is_injected():
            pod = api.create(bare_pod("probe", nodeSelector={"nowhere": "true"}))
            api.delete("Pod", "probe", gracePeriodSeconds=0)
            return len(pod["spec"]["containers"]) == 2

        eventually(is_injected)
        server.requests.clear()
        yield server.requests
        api.delete(WEBHOOKS, api.namespace)
        server.shutdown()


def test_a_live_plan_counts_a_sidecar_that_no_pod_has_yet_and_stores_nothing(fleet, reviews):
    secretive = {"containers": [container(env=[{"name": "PASSWORD", "value": "hunter2"}])]}
    objects = [policy(), deployment(replicas=9, pod=secretive), deployment("alike", 0)]
    _, web = fleet.plan(objects, clusters=fleet.clusters[:1]).json["placements"]
    assert (web["targets"], web["unplaced"]) == ([{"name": "a", "replicas": 6}], 3)
    assert [review["dryRun"] for review in reviews] == [True]
    assert "hunter2" not in json.dumps(reviews)
    assert (fleet.writes, fleet.a.pods()) == ([], [])
