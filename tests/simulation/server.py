"""An API server in memory. tests/live/test_simulated_server.py holds it to the real one's behaviour."""

import asyncio
import json
from copy import copy

from msgspec.json import decode, encode

from moorage.hub.kinds import OWN_KINDS
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError
from moorage.model.core.units import format_time

COMMON = [
    Resource("v1", "Namespace", "namespaces", namespaced=False),
    Resource("v1", "ConfigMap", "configmaps"),
    Resource("v1", "Secret", "secrets"),
    Resource("apps/v1", "Deployment", "deployments"),
]
MEMBER = [
    *COMMON,
    Resource("v1", "Node", "nodes", namespaced=False),
    Resource("v1", "Pod", "pods"),
    Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False),
    Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
]
HUB = [
    *COMMON,
    Resource("v1", "Event", "events"),
    Resource("v1", "LimitRange", "limitranges"),
    Resource("coordination.k8s.io/v1", "Lease", "leases"),
    Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False),
    *(own.resource for own in OWN_KINDS.values()),
]
WIDGETS = Resource("example.com/v1beta1", "Widget", "widgets")
# Only for the stories that need them, since every kind costs time.
MORE = [
    Resource("v1", "Service", "services"),
    Resource("batch/v1", "Job", "jobs"),
    Resource("batch/v1", "CronJob", "cronjobs"),
    Resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
    Resource("rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"),
    WIDGETS,
]
_SERVERS_OWN = ("uid", "resourceVersion", "generation", "managedFields", "creationTimestamp", "deletionTimestamp")


def _fields(value):
    return {f"f:{key}": _fields(entry) for key, entry in value.items()} if isinstance(value, dict) else {}


def _merged(value, patch):
    if not isinstance(patch, dict):
        return patch
    merged = dict(value) if isinstance(value, dict) else {}
    return {
        k: v for k, v in (merged | {k: _merged(merged.get(k), v) for k, v in patch.items()}).items() if v is not None
    }


def _dropped(owned, wanted):
    """A patch that removes the owned fields that are no longer wanted."""
    return {
        key[2:]: _dropped(inner, wanted.get(key[2:]) or {}) if inner else None
        for key, inner in owned.items()
        if inner or key[2:] not in wanted
    }


def _untouched(owned, old, new):
    kept = {}
    for key, inner in owned.items():
        before, after = old.get(key[2:]), new.get(key[2:])
        if inner and isinstance(after, dict):
            kept[key] = _untouched(inner, before, after)
        elif before == after:
            kept[key] = inner
    return kept


def _content(body):
    return body | {"metadata": {key: value for key, value in body["metadata"].items() if key not in _SERVERS_OWN}}


def selects(selector, body):
    labels = body["metadata"].get("labels") or {}
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all(labels.get(key) == value if sign else key in labels for key, sign, value in terms)


class Server:
    """Stored objects are never changed in place, so the log of changes can share them."""

    def __init__(self, name, resources, now=lambda: 0):
        self.now = now
        self.name, self.resources = name, {resource.plural: resource for resource in resources}
        self.objects = {plural: {} for plural in self.resources}
        self.log = {plural: [] for plural in self.resources}
        self.version, self._waiting, self.changed = 1, {}, lambda plural: None
        # By plural, the status with which lists and watches are refused.
        self.refused = {}
        # Pods whose images have one of these in their names are not ready here.
        self.bad_images = set()

    def get(self, plural, namespace, name):
        return self.objects[plural].get((namespace, name))

    def store(self, plural, old, new):
        metadata, self.version = (new or old)["metadata"], self.version + 1
        key = (metadata.get("namespace", ""), metadata["name"])
        stamped = (new or old) | {"metadata": metadata | {"resourceVersion": str(self.version)}}
        self.objects[plural].pop(key, None)
        if new:
            self.objects[plural][key] = stamped
        self.log[plural].append((self.version, key, old, stamped if new else None))
        self._waiting.pop(plural, asyncio.Event()).set()
        self.changed(plural)
        return stamped

    def submit(self, plural, old, body, how):
        """As a user would, with `apply --server-side`, a client-side `apply`, or a plain `create`."""
        if how == "server-side":
            return self.write(plural, old, body, applied=_fields(body), manager=("kubectl", "Apply"))
        if how == "client-side":
            noted = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(body)}
            body = body | {
                "metadata": body["metadata"] | {"annotations": body["metadata"].get("annotations", {}) | noted}
            }
        return self.write(
            plural, old, body, manager=("kubectl-client-side-apply" if how == "client-side" else "helm", "Update")
        )

    def write(self, plural, old, new, *, applied=None, manager=("moorage", "Apply")):
        if old is None:
            metadata = {"uid": f"{self.name}-{self.version}", "creationTimestamp": format_time(int(self.now()))}
            namespace = new["metadata"].get("namespace")
            if namespace and not self.get("namespaces", "", namespace):
                raise ApiError(404, "NotFound", "no such namespace")
        else:
            metadata = {key: value for key, value in old["metadata"].items() if key in _SERVERS_OWN}
        new = _content(new)
        if plural == "deployments" and "replicas" not in new["spec"]:
            new = new | {"spec": new["spec"] | {"replicas": 1}}
        if manager[1] == "Update":  # Whoever does not apply comes to own the defaults too.
            applied = _fields(new)
        if "spec" in new and plural not in ("nodes", "leases", "namespaces"):
            watched = [
                (b.get("spec"), plural == "deployments" and b["metadata"].get("annotations")) for b in (old or new, new)
            ]
            metadata["generation"] = metadata.get("generation", 0) + (not old or watched[0] != watched[1])
        if applied is not None:
            metadata["managedFields"] = [{"manager": manager[0], "operation": manager[1], "fieldsV1": applied}]
        elif entries := metadata.get("managedFields"):
            metadata["managedFields"] = [entries[0] | {"fieldsV1": _untouched(entries[0]["fieldsV1"], old, new)}]
        new = new | {"metadata": new["metadata"] | metadata}
        return old if new == old else self.store(plural, old, new)

    def handle(self, request, *, as_of=None):
        if request.path in ("/api", "/apis", "/readyz"):
            return encode(self._discovery(request.path))
        plural, namespace, name, part = self.route(request.path)
        old, body = self.get(plural, namespace, name), decode(request.body or b"{}")
        if request.method == "GET" and not name:
            self._check_listable(plural)
            return encode(self._list(plural, namespace, request.query.get("labelSelector", ""), as_of))
        expected = body.get("preconditions") or body.get("metadata", {})
        is_apply = "apply" in request.content_type
        if request.method == "POST":
            if self.get(plural, namespace, body["metadata"]["name"]):
                raise ApiError(409, "AlreadyExists", "")
            resource = self.resources[plural]
            return encode(self.write(plural, None, {"apiVersion": resource.api_version, "kind": resource.kind} | body))
        if old is None and not is_apply:
            raise ApiError(404, "NotFound", "")
        if (old is None and "uid" in expected) or any(
            old and expected[key] != old["metadata"][key] for key in ("resourceVersion", "uid") if key in expected
        ):
            raise ApiError(409, "Conflict", "")
        return encode(self._act(request.method, plural, part, old, body, is_apply=is_apply))

    def _act(self, method, plural, part, old, body, *, is_apply):
        if method == "GET":
            return old
        if method == "DELETE" and body.get("propagationPolicy") == "Foreground" and plural in ("deployments", "jobs"):
            marks = {"deletionTimestamp": "2027-01-01T00:00:00Z", "generation": old["metadata"]["generation"] + 1}
            return self.store(plural, old, old | {"metadata": old["metadata"] | marks})
        if method == "DELETE":
            return self.store(plural, old, None)
        if method == "PUT":
            status = {"status": status} if (status := (body if part else old).get("status")) else {}
            return self.write(plural, old, {k: v for k, v in (old if part else body).items() if k != "status"} | status)
        if not is_apply:
            return self.write(plural, old, _merged(old, body))
        body, owned = (
            _content(body),
            next(iter((old or body)["metadata"].get("managedFields", ())), {}).get("fieldsV1", {}),
        )
        return self.write(plural, old, _merged(_merged(old or {}, _dropped(owned, body)), body), applied=_fields(body))

    def route(self, path):
        steps = path.split("/")[3 if path.startswith("/api/") else 4 :]
        namespace = steps[1] if steps[0] == "namespaces" and len(steps) > 2 else ""
        plural, name, part = [*steps[2 * bool(namespace) :], "", ""][:3]
        if plural not in self.resources or f"/{self.resources[plural].api_version}/" not in path:
            raise ApiError(404, "NotFound", "")
        return plural, namespace, name, part

    def _check_listable(self, plural):
        if status := self.refused.get(plural):
            raise ApiError(status, "", f"{plural} cannot be listed")

    def _discovery(self, path):
        groups = [
            {
                "metadata": {"name": resource.group},
                "versions": [
                    {
                        "version": resource.api_version.rpartition("/")[2],
                        "resources": [
                            {
                                "resource": plural,
                                "responseKind": {"kind": resource.kind},
                                "scope": "Namespaced" if resource.namespaced else "Cluster",
                                "verbs": ["list", "watch", "patch", "delete"],
                            }
                        ],
                    }
                ],
            }
            for plural, resource in self.resources.items()
            if path == ("/apis" if resource.group else "/api")
        ]
        return {"kind": "APIGroupDiscoveryList", "items": groups}

    def _list(self, plural, namespace, selector, as_of):
        objects, version = copy(self.objects[plural]), as_of or self.version
        for changed_at, key, old, _ in reversed(self.log[plural]) if as_of else ():
            if changed_at > as_of:
                objects[key] = old
        items = [
            body
            for key, body in sorted(objects.items())
            if body and namespace in ("", key[0]) and selects(selector, body)
        ]
        return {"metadata": {"resourceVersion": str(version)}, "items": items}

    async def events(self, request):
        plural, namespace, _, _ = self.route(request.path)
        self._check_listable(plural)
        selector, since, index = request.query.get("labelSelector", ""), int(request.query["resourceVersion"]), 0
        while True:
            if index == len(self.log[plural]):
                await self._waiting.setdefault(plural, asyncio.Event()).wait()
                continue
            (version, key, old, new), index = self.log[plural][index], index + 1
            was, now = (bool(body and selects(selector, body)) for body in (old, new))
            if version > since and namespace in ("", key[0]) and (was or now):
                body = new if now else old | {"metadata": old["metadata"] | {"resourceVersion": str(version)}}
                yield json.dumps(
                    {"type": "DELETED" if not now else "MODIFIED" if was else "ADDED", "object": body}
                ).encode()
