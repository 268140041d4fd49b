"""Callers of Moorage's own servers, with accounts on the hub or with certificates."""

import http.client
import json
import ssl
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from builders import API, thing
from clusters import eventually
from hubs import token_of

from moorage.sandbox.certificates import Authority
from moorage.sandbox.layout import home_of

RBAC = "rbac.authorization.k8s.io"


class Reply(NamedTuple):
    status: int
    text: str
    retry_after: str | None

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def where(self):
        return {target["name"]: target["replicas"] for target in self.json["spec"]["targets"]}


def call(port, method, path, body=None, token=None, tls=None, headers=None):
    dial = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    with closing(dial("127.0.0.1", port, timeout=30, **({"context": tls} if tls else {}))) as connection:
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request(
            method, path, content, ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        )
        answer = connection.getresponse()
        return Reply(answer.status, answer.read().decode(), answer.getheader("Retry-After"))


def account(api, name, rights=None, *, everywhere=False):
    """The token of a new ServiceAccount. `rights` has the verbs for each of Moorage's resources."""
    api.create(thing("ServiceAccount", name, api="v1"))
    if rights:
        kind, role, group = "ClusterRole" if everywhere else "Role", f"{api.namespace}-{name}", API.split("/")[0]
        rules = [{"apiGroups": [group], "resources": [resource], "verbs": verbs} for resource, verbs in rights.items()]
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": api.namespace}]
        bound = {"apiGroup": RBAC, "kind": kind, "name": role}
        api.create(thing(kind, role, api=f"{RBAC}/v1", rules=rules))
        api.create(thing(f"{kind}Binding", role, api=f"{RBAC}/v1", roleRef=bound, subjects=subjects))
        resource, verbs = next(iter(rights.items()))
        asked = {"group": group, "resource": resource, "verb": verbs[0], "namespace": api.namespace}
        spec = {"user": f"system:serviceaccount:{api.namespace}:{name}", "resourceAttributes": asked}
        eventually(
            lambda: api.create(thing("SubjectAccessReview", "", spec, "authorization.k8s.io/v1"))["status"]["allowed"]
        )
    return token_of(api, name, api.namespace)


def certify(authority_name, *names):
    """Writes NAME.crt for a new authority, and NAME.crt and NAME.key for each of the others."""
    authority = Authority()
    Path(f"{authority_name}.crt").write_bytes(authority.certificate)
    for name in names:
        pair = authority.issue(name)
        Path(f"{name}.crt").write_bytes(pair.certificate)
        Path(f"{name}.key").write_bytes(pair.key)
    return authority.certificate


def define(api, group, kind, *, scope="Cluster", schema=None):
    """A kind that takes any fields, and has a status."""
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True, **(schema or {})}
    version = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [version | {"schema": {"openAPIV3Schema": schema}}]
    if not api.get("CustomResourceDefinition", f"{plural}.{group}"):
        api.create(thing("CustomResourceDefinition", f"{plural}.{group}", spec, "apiextensions.k8s.io/v1"))

    def is_served():
        try:
            return api.list(kind) is not None
        except KeyError:
            return False

    eventually(is_served)


def admin_of(fleet, name):
    """The text of a kubeconfig with all rights on one of the sandbox's clusters."""
    return (home_of(fleet.sandbox.folder, fleet.sandbox.plane(name)) / "kubeconfig").read_text()


def trusting(holder=None):
    context = ssl.create_default_context(cafile="ca.crt")
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if holder:
        context.load_cert_chain(f"{holder}.crt", f"{holder}.key")
    return context


@contextmanager
def website(keys=None):
    """A web server's address, and its pages to change. With a sandbox's keys, it speaks TLS."""
    pages, closed = {}, threading.Event()

    class Handler(BaseHTTPRequestHandler):
        timeout = 3  # For a caller that does not speak HTTP.

        def do_GET(self):
            page = pages.get(path := unquote(self.path.partition("?")[0]))
            if "watch=" in self.path:  # It ends when the page changes, and its client then lists again.
                while pages.get(path) == page and not closed.wait(0.05):
                    pass
                page = None
            self.send_response(404 if page is None else 200)
            self.send_header("Content-Length", str(len(page or "")))
            self.end_headers()
            self.wfile.write((page or "").encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if keys:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(keys / "server.crt", keys / "server.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http{'s' * bool(keys)}://127.0.0.1:{server.server_port}", pages
        finally:
            closed.set()
            server.shutdown()
